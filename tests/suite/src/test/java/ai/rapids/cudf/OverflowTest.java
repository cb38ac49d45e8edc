package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import rmmrs.spill.MemoryGauges;

/** Requests that a full pool serves from host memory. */
class OverflowTest extends DeviceTest {
  private static final long SIZE = 64 * MIB;

  private void start(int mode, String overflow) {
    setProperty("ai.rapids.cudf.pool.overflow", overflow);
    Rmm.initialize(mode, null, SIZE);
  }

  private static long gauge(String name) {
    return MemoryGauges.all().get(name).getAsLong();
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "false", "0", "0MiB"})
  void aPoolsSizeIsALimitUnlessItIsOn(String off) {
    start(POOL, off);
    assertFalse(assertOutOfMemory(SIZE + 1, null).getMessage().contains("overflow"));
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, ASYNC})
  void itComesAfterTheHandlerAndIsCountedAndLogged(int mode, @TempDir Path folder) throws Exception {
    Path log = folder.resolve("log.csv");
    setProperty("ai.rapids.cudf.pool.overflow", "true");
    Rmm.initialize(mode, Rmm.logTo(log.toFile()), SIZE);
    Recorder handler = new Recorder(new long[] {SIZE + 1}, null);
    Rmm.setEventHandler(handler);
    Cuda.Stream stream = own(new Cuda.Stream(true));
    DeviceMemoryBuffer onDevice = own(Rmm.alloc(SIZE, stream));
    String row;
    try (DeviceMemoryBuffer onHost = Rmm.alloc(40 * MIB, stream)) {
      assertEquals(List.of("failure#0 " + 40 * MIB, "up " + 104 * MIB), handler.calls);
      assertEquals(List.of(104 * MIB, 40 * MIB), List.of(Rmm.getTotalBytesAllocated(), gauge("overflowBytes")));
      fill(onHost, 5, stream);
      onDevice.copyFromMemoryBuffer(0, onHost, 0, 40 * MIB, stream);
      assertFilled(own(onDevice.slice(0, 40 * MIB)), 5, stream);
      assertFilled(onHost, 5, stream);
      row = ",0x" + Long.toHexString(onHost.getAddress()) + "," + 40 * MIB;
    }
    assertContains(Files.readString(log), ",allocate" + row, ",free" + row);
    assertEquals(List.of(SIZE, 0L, 40 * MIB, 1L), List.of(Rmm.getTotalBytesAllocated(), gauge("overflowBytes"),
        gauge("overflowPeakBytes"), gauge("overflowCount")));
    Rmm.trim(SIZE);
    assertEquals(0, gauge("overflowHeldBytes"));
  }

  @Test
  void aSpentLimitGivesThePoolsErrorWithTheHoldersAndWhatWasUsed() {
    start(POOL, "48 MiB");
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler);
    own(Rmm.alloc(SIZE));
    own(Rmm.alloc(40 * MIB));
    assertContains(assertOutOfMemory(16 * MIB, null).getMessage(), "but the pool is full",
        "overflow has 41943040 bytes (40.0 MiB) in host memory", "its limit is 50331648 bytes", "OverflowTest");
    assertEquals(2, handler.calls.size());
  }

  @Test
  void itsMemoryGoesBackOnceThePressureHasEnded() throws Exception {
    setProperty("ai.rapids.cudf.pool.decay", "20ms");
    start(POOL, "true");
    inThreads(4, thread -> {
      for (int round = 1; round < 5; round++) {
        try (DeviceMemoryBuffer buffer = Rmm.alloc((thread + round) * 9 * MIB, Cuda.DEFAULT_STREAM)) {
          fill(buffer, thread, Cuda.DEFAULT_STREAM);
          assertFilled(buffer, thread, Cuda.DEFAULT_STREAM);
          Rmm.alloc(SIZE + 1).close();
        }
      }
    });
    assertTrue(gauge("overflowCount") >= 16);
    while (gauge("overflowHeldBytes") > 0) {
      Thread.sleep(10);
    }
    assertWholePoolIsAllocatable();
  }

  @Test
  void aWrongSettingIsNamedBeforeAnythingIsMade() {
    assertContains(assertThrows(IllegalArgumentException.class, () -> start(POOL, "on")).getMessage(),
        "ai.rapids.cudf.pool.overflow is 'on'", "true, false or a size");
    assertFalse(Rmm.isInitialized());
    assertThrows(IllegalArgumentException.class,
        () -> new RmmOverflowResourceAdaptor<>(own(new RmmCudaMemoryResource()), -1));
  }
}
