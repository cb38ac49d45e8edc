package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotSame;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.RmmHolders.CallSites;
import com.sun.management.ThreadMXBean;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import rmmrs.internal.sites.CallSite;

/** Who holds the memory: in errors, leak reports and dumps. */
class HoldersTest extends DeviceTest {
  private static final long POOL_SIZE = 256 * MIB;

  @TempDir Path folder;
  private final List<DeviceMemoryBuffer> held = new ArrayList<>();

  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, POOL_SIZE);
    own(this::release);
  }

  @AfterEach
  void sampleAgain() {
    RmmHolders.setCallSites(CallSites.SAMPLED);
  }

  private void release() {
    held.forEach(DeviceMemoryBuffer::close);
    held.clear();
  }

  private void hoard(long total, long smallest, long largest, long temporary) {
    SplittableRandom random = new SplittableRandom(2);
    for (long bytes = 0; bytes < total; bytes += held.get(held.size() - 1).getLength()) {
      for (long size = temporary; size >= 64 * KIB; size /= 4) {
        useBriefly(size);
      }
      held.add(Rmm.alloc(random.nextLong(smallest, largest + 1)));
    }
  }

  private void cache(long size) {
    held.add(Rmm.alloc(size));
  }

  private static void useBriefly(long size) {
    Rmm.alloc(size).close();
  }

  /** The amount on the line that names a method. */
  private static long bytesOf(String method, String message) {
    Matcher line = Pattern.compile("(?m)^ +~?([\\d.]+ \\w+) .*HoldersTest\\." + method + "\\(").matcher(message);
    assertTrue(line.find(), message);
    return RmmByteSize.parse(line.group(1));
  }

  private static long bytesIn(String dump, String part) {
    return dump.lines().filter(line -> line.contains(part))
        .mapToLong(line -> Long.parseLong(line.substring(line.lastIndexOf(' ') + 1))).sum();
  }

  @ParameterizedTest
  @CsvSource({
    "256, 73400320, 73400320, 0", "256, 1048576, 1048576, 0", "4096, 4096, 4096, 0", "1048576, 256, 65536, 0",
    "65536, 16384, 16384, 4194304", "256, 65536, 65536, 16777216",
  })
  void aHoardAfterAHotLoopIsNamedInAnotherThreadsError(long hot, long smallest, long largest, long temporary)
      throws Exception {
    inThreads(1, index -> {
      for (int step = 0; step < 100_000; step++) {
        useBriefly(hot);
      }
      hoard(200 * MIB, smallest, largest, temporary);
    });
    long hoarded = Rmm.getTotalBytesAllocated();
    cache(8 * MIB);
    OutOfMemoryError error = assertOutOfMemory(100 * MIB, null);
    assertEquals(OutOfMemoryError.class, error.getClass());
    assertContains(error.getMessage().lines().findFirst().orElseThrow(), "the pool is full", "device free");
    assertEquals(hoarded, bytesOf("hoard", error.getMessage()), 0.2 * hoarded, error.getMessage());
    assertEquals(8 * MIB, bytesOf("cache", error.getMessage()));
    assertFalse(error.getMessage().contains("useBriefly"), error.getMessage());
  }

  private static RmmAllocationScope openTask(String name) {
    RmmAllocationScope task = new RmmAllocationScope(name);
    task.join();
    return task;
  }

  @Test
  void twoHoardersOnOneThreadAreToldApartAndEstimatesAreMarked() {
    for (int step = 0; step < 100_000; step++) {
      useBriefly(4 * KIB);
    }
    hoard(120 * MIB, 4 * KIB, 4 * KIB, 0);
    for (int count = 0; count < 20_480; count++) {
      cache(4 * KIB);
    }
    RmmHolders holders = RmmHolders.now();
    assertEquals(120 * MIB, bytesOf("hoard", holders.toString()), 12 * MIB);
    assertEquals(80 * MIB, bytesOf("cache", holders.toString()), 12 * MIB);
    assertContains(holders.toString(), "(~ marks an estimate)", "  ~");
    assertEquals(200 * MIB, holders.getLiveBytes());
    assertEquals(200 * MIB, bytesIn(holders.toCollapsedStacks(), "[plain];"));
    assertEquals(200 * MIB - holders.getCapturedBytes(), bytesIn(holders.toCollapsedStacks(), ";[estimated] "));
  }

  @Test
  void aLoopThatKeepsOneBufferInAThousandIsNamed() {
    for (int step = 1; step <= 400_000; step++) {
      useBriefly(256 + step * 7919L % MIB);
      if (step % 1000 == 0) {
        cache(512 * KIB);
      }
    }
    assertEquals(200 * MIB, bytesOf("cache", RmmHolders.now().toString()), 20 * MIB);
  }

  @Test
  void aCacheThatManyScopesFillIsNamedWhole() {
    for (int entry = 0; entry < 3200; entry++) {
      try (RmmAllocationScope task = RmmAllocationScope.open()) {
        cache(64 * KIB);
        assertEquals(64 * KIB, task.getLiveBytes());
      }
    }
    assertEquals(200 * MIB, bytesOf("cache", RmmHolders.now().toString()), 10 * MIB);
  }

  private void loadModel() {
    cache(150 * MIB);
  }

  private void loadIndex() {
    cache(50 * MIB);
  }

  @Test
  void theCallersOfAWrapperHaveTheirOwnAmounts() {
    loadModel();
    loadIndex();
    String text = RmmHolders.now().toString();
    assertEquals(List.of(200 * MIB, 150 * MIB, 50 * MIB),
        List.of(bytesOf("cache", text), bytesOf("loadModel", text), bytesOf("loadIndex", text)));
    assertFalse(text.contains("~"), text);
  }

  @Test
  void capturingChangesAtRunTime() {
    RmmHolders.setCallSites(CallSites.OFF);
    hoard(MIB, KIB, KIB, 0);
    assertEquals(0, RmmHolders.now().getCapturedBytes());
    RmmHolders.setCallSites(CallSites.ALL);
    assertEquals(CallSites.ALL, RmmHolders.getCallSites());
    for (int count = 0; count < 3072; count++) {
      cache(KIB);
    }
    assertEquals(3 * MIB, RmmHolders.now().getCapturedBytes());
    assertContains(assertOutOfMemory(POOL_SIZE, null).getMessage(),
        "3.00 MiB in 3072 buffers: ai.rapids.cudf.HoldersTest",
        "1.00 MiB in 1024 buffers: no call site was captured");
  }

  @Test
  void everyWayToABufferHasItsCaller() {
    RmmHolders.setCallSites(CallSites.ALL);
    own(Rmm.allocCuda(MIB, null));
    own(new DeviceBuffer(MIB)).resize(2 * MIB);
    own(Rmm.getCurrentDeviceResource().allocateBuffer(MIB));
    own(own(DeviceMemoryBuffer.allocate(MIB)).slice(0, 1));
    assertEquals(5 * MIB, bytesOf("everyWayToABufferHasItsCaller", RmmHolders.now().toString()));
  }

  @Test
  void thePeakOutlivesItsBuffers() {
    cache(MIB);
    hoard(200 * MIB, 8 * KIB, 8 * KIB, 0);
    release();
    cache(2 * MIB);
    String peak = RmmHolders.nearPeak().toCollapsedStacks();
    assertEquals(200 * MIB, bytesIn(peak, "HoldersTest.hoard"), 20 * MIB);
    assertEquals(MIB, bytesIn(peak, "HoldersTest.cache"));
    assertEquals(0, bytesIn(RmmHolders.now().toCollapsedStacks(), "HoldersTest.hoard"));
    release();
    Rmm.shutdown();
    Rmm.initialize(POOL, null, POOL_SIZE);
    assertEquals("", RmmHolders.nearPeak().toCollapsedStacks());
  }

  @Test
  void whatAHandlerThrowsArrivesUntouched() {
    OutOfMemoryError own = new OutOfMemoryError("Could not allocate native memory: says the handler");
    Rmm.setEventHandler(new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retries) {
        throw own;
      }
    });
    assertSame(own, assertOutOfMemory(2 * POOL_SIZE, null));
  }

  @ParameterizedTest
  @CsvSource({"20971520, 32, 150", "16384, 1, 8"})
  void aStormOfFailuresReusesTheLastAnswerUntilTheHoldersChange(long size, int fewest, int most) {
    hoard(200 * MIB, size, size, 0);
    List<String> messages = Stream.generate(() -> assertOutOfMemory(100 * MIB, null).getMessage()).limit(500).toList();
    messages.forEach(message -> assertContains(message, "HoldersTest.hoard"));
    long fresh = messages.stream().filter(message -> !message.contains(" ms earlier")).count();
    assertTrue(fresh >= fewest && fresh < most, fresh + " were worked out");
    release();
    cache(200 * MIB);
    assertContains(assertOutOfMemory(100 * MIB, null).getMessage(), "HoldersTest.cache");
  }

  @ParameterizedTest
  @CsvSource({"SAMPLED, 1", "OFF, 1", "ALL, 1", "SAMPLED, 100"})
  void aCensusTakesNoHeapForEachBuffer(CallSites captured, int scopes) {
    RmmHolders.setCallSites(captured);
    int buffers = captured == CallSites.ALL ? 40_000 : 200_000;
    for (int scope = 0; scope < scopes; scope++) {
      try (RmmAllocationScope task = RmmAllocationScope.open()) {
        hoard(256L * buffers / scopes, 256, 256, 0);
        assertEquals(256L * buffers / scopes, task.getLiveBytes());
      }
    }
    RmmHolders.now();
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = threads.getCurrentThreadAllocatedBytes();
    assertEquals(256L * buffers, RmmHolders.now().getLiveBytes());
    long taken = threads.getCurrentThreadAllocatedBytes() - before;
    assertTrue(taken < 1.5 * MIB, taken + " bytes of heap");
  }

  @Test
  void aCrowdOfSmallTasksIsListedAsOneAndALargeOneByItself() {
    for (int index = 0; index <= 20_000; index++) {
      RmmAllocationScope task = openTask("task " + index);
      try (task) {
        cache(index == 20_000 ? 100 * MIB : 256);
      }
    }
    String dump = RmmHolders.now().toCollapsedStacks();
    assertTrue(dump.lines().count() < 8300);
    assertEquals(100 * MIB, bytesIn(dump, "[task: task 20000,"));
    assertEquals(100 * MIB + 20_000 * 256, bytesIn(dump, "[task: "));
  }

  @Test
  void leaksAndABlockedShutdownNameTheCallSite() throws Exception {
    cache(MIB);
    assertContains(assertThrows(RmmException.class, () -> Rmm.shutdown(1, 1, TimeUnit.MILLISECONDS)).getMessage(),
        "It was allocated\n    at ", "HoldersTest.cache");
    assertContains(logged(unused -> MemoryCleaner.cleanAllRmmBlockers()), "WAS LEAKED", "HoldersTest.cache");
  }

  private static CallSite captureAt(int path, int depth) {
    Supplier<CallSite> left = () -> captureAt(path / 2, depth - 1);
    Supplier<CallSite> right = () -> captureAt(path / 2, depth - 1);
    return depth == 0 ? CallSite.capture(Set.of()) : (path % 2 == 0 ? left : right).get();
  }

  @Test
  void stacksAreSharedInATableThatStartsOverWhenItIsFull() {
    List<CallSite> sites = new ArrayList<>();
    for (int index = 0; index < 5000; index++) {
      sites.add(captureAt(index < 3 || index == 4999 ? 0 : index, 13));
    }
    assertSame(sites.get(1), sites.get(2));
    assertEquals(sites.get(1), sites.get(4999));
    assertNotSame(sites.get(1), sites.get(4999));
    assertTrue(captureAt(0, 300).isTruncated && captureAt(0, 300).frames().size() == 256);
  }

  @Test
  @Tag("process")
  void failuresWriteABoundedNumberOfDumps() throws Exception {
    Path dumps = folder.resolve("new/dumps");
    String out = new Jvm(folder).set("dump.dir", dumps.toString()).set("dump.limit", " 2").set("call-sites", "All")
        .run(HoldersTest.class, "failThreeTimes").succeeded().out();
    assertContains(out, "ALL", "Dumps: " + dumps + "/rmm-", "has reached its limit of 2");
    try (Stream<Path> found = Files.list(dumps)) {
      List<Path> each = found.toList();
      assertEquals(2, each.size());
      assertTrue(Files.readString(each.get(0).resolve("live.collapsed"))
          .matches("\\[plain];\\[dump of 1 lines];\\[failure: [^;]*the pool is full[^;]*] 0\n"
              + "\\[plain];.*failThreeTimes\\(HoldersTest.java:\\d+\\);ai.rapids.cudf.Rmm.alloc\\S+ 4096\n"));
      assertEquals(MIB, bytesIn(Files.readString(each.get(0).resolve("peak.collapsed")), "useBriefly"));
    }
  }

  static void failThreeTimes() {
    Rmm.initialize(POOL, null, 2 * MIB);
    useBriefly(MIB);
    try (DeviceMemoryBuffer open = Rmm.alloc(4096)) {
      for (int failure = 0; failure < 3; failure++) {
        System.out.println(assertOutOfMemory(2 * MIB, null).getMessage() + RmmHolders.getCallSites() + open);
      }
    }
  }

  @Test
  void aDumpKeepsThePermissionsOfTheFileThatItReplaces() throws IOException {
    cache(MIB);
    Path file = Files.createTempFile(folder, "private", "");
    RmmHolders holders = RmmHolders.now();
    holders.writeTo(file);
    assertEquals("[plain];[dump of 1 lines] 0\n" + holders.toCollapsedStacks(), Files.readString(file));
    assertEquals("rw-------", PosixFilePermissions.toString(Files.getPosixFilePermissions(file)));
  }

  @Test
  void aDumpThatCannotBeWrittenCostsNothingElse() throws IOException {
    cache(200 * MIB);
    setProperty("ai.rapids.cudf.dump.dir", Files.createFile(folder.resolve("file")).toString());
    assertContains(assertOutOfMemory(100 * MIB, null).getMessage(), "HoldersTest.cache", "No dump could be written to");
    setProperty("ai.rapids.cudf.dump.dir", "s3://bucket/dumps");
    assertContains(assertOutOfMemory(100 * MIB, null).getMessage(), "HoldersTest.cache",
        "ai.rapids.cudf.dump.dir is 's3://bucket/dumps': it must be the path of a local folder");
  }

  @Test
  @Tag("process")
  void onAFullDiskADumpLeavesNothingAndKeepsTheFileThatItWouldReplace() throws Exception {
    Path dumps = Files.createDirectory(folder.resolve("dumps"));
    Files.writeString(dumps.resolve("old"), "kept");
    new Jvm(folder).set("dump.dir", dumps.toString()).set("call-sites", "all").limitFileSize(8 << 10)
        .run(HoldersTest.class, "dumpTooMuch").succeeded();
    assertEquals(List.of("old"), List.of(dumps.toFile().list()));
    assertEquals("kept", Files.readString(dumps.resolve("old")));
  }

  static void dumpTooMuch() {
    Rmm.initialize(POOL, null, 2 * MIB);
    RmmAllocationScope task = openTask("x".repeat(9 << 20));
    try (task; DeviceMemoryBuffer open = Rmm.alloc(MIB)) {
      assertContains(assertOutOfMemory(2 * open.getLength(), null).getMessage(), "No dump could be written");
      assertThrows(IOException.class, () -> RmmHolders.now().writeTo(Path.of("dumps/old")));
    }
  }

  @Test
  @Tag("process")
  void aWrongSettingIsNamed() throws Exception {
    assertContains(new Jvm(folder).set("call-sites", "some").run(HoldersTest.class, "failThreeTimes").err(),
        "IllegalArgumentException: ai.rapids.cudf.call-sites is 'some': it must be one of: off, sampled, all");
  }
}
