package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.time.LocalTime;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class AllocationLogTest extends DeviceTest {
  @TempDir Path folder;

  private static List<String> withoutThreadAndTime(List<String> lines) {
    assertEquals("Thread,Time,Action,Pointer,Size,Stream", lines.get(0));
    return lines.stream().skip(1).map(row -> row.replaceFirst("^\\d+,\\d\\d:\\d\\d:\\d\\d\\.\\d{6},", "")).toList();
  }

  @Test
  void rowsHaveRmmsFormatAndAreFlushed() throws IOException {
    Path log = folder.resolve("new/folders/log.csv");
    Rmm.initialize(POOL, Rmm.logTo(log.toFile()), MIB);
    Rmm.setEventHandler(new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retryCount) {
        return retryCount == 0;
      }
    });
    DeviceMemoryBuffer buffer = Rmm.alloc(10);
    assertOutOfMemory(8 * MIB, Cuda.Stream.wrap(2));
    buffer.close();
    String pointer = "0x" + Long.toHexString(buffer.getAddress());
    String failure = "allocate failure,(nil),8388608,0x2";
    List<String> lines = Files.readAllLines(log);
    assertEquals(List.of("allocate," + pointer + ",10,0", failure, failure, "free," + pointer + ",10,0"),
        withoutThreadAndTime(lines));
    String[] cells = lines.get(1).split(",");
    assertEquals(Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString(), cells[0]);
    assertTrue(Math.floorMod(Duration.between(LocalTime.parse(cells[1]), LocalTime.now()).getSeconds(), 86_400) < 600);
  }

  @Test
  void aBufferedLogIsTruncatedOnOpeningAndCompleteOnClosing() throws IOException {
    Path log = Files.writeString(folder.resolve("log.csv"), "old\n".repeat(1000));
    Rmm.setCurrentDeviceResource(
        new RmmLoggingResourceAdaptor<>(new RmmCudaMemoryResource(), Rmm.logTo(log.toFile()), false), null, false);
    Rmm.alloc(1).close();
    Rmm.shutdown();
    assertEquals(2, withoutThreadAndTime(Files.readAllLines(log)).size());
  }

  @Test
  void aFreeIsLoggedBeforeItsBlockIsReused() throws Exception {
    Path log = folder.resolve("log.csv");
    Rmm.initialize(POOL, Rmm.logTo(log.toFile()), 4 * KIB);
    inThreads(4, index -> {
      for (int step = 0; step < 1000; step++) {
        Rmm.alloc(256).close();
      }
    });
    Set<String> live = new HashSet<>();
    List<String> rows = withoutThreadAndTime(Files.readAllLines(log));
    for (String row : rows) {
      String pointer = row.split(",")[1];
      assertTrue(row.startsWith("allocate,") ? live.add(pointer) : live.remove(pointer), row);
    }
    assertEquals(8000, rows.size());
  }

  @Test
  void aLogThatCannotBeOpenedIsNamed() {
    CudfException error = assertThrows(CudfException.class, () -> Rmm.initialize(0, Rmm.logTo(folder.toFile()), 0));
    assertContains(error.getMessage(), folder.toString(), "Is a directory");
  }

  @Test
  @Tag("process")
  void standardStreamsAndAFullDisk() throws Exception {
    Jvm.Outcome outcome = new Jvm(folder).run(AllocationLogTest.class, "logEverywhere").succeeded();
    assertContains(outcome.out(), "Thread,Time", ",11,0\n");
    assertContains(outcome.err(), "Thread,Time", ",22,0\n");
    assertEquals(1, outcome.err().lines().filter(line -> line.contains("No space left")).count(), outcome.err());
  }

  static void logEverywhere() {
    long size = 0;
    for (Rmm.LogConf target : List.of(Rmm.logToStdout(), Rmm.logToStderr(), Rmm.logTo(new File("/dev/full")))) {
      Rmm.initialize(POOL, target, MIB);
      size += 11;
      allocateMany(3, size, null).forEach(DeviceMemoryBuffer::close);
      Rmm.shutdown();
    }
  }
}
