package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Jvm.Outcome;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/** The leak cleaner, and shutdown. */
class LeaksTest extends DeviceTest {
  @TempDir Path folder;

  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 8 * MIB);
  }

  @Test
  void whatIsCollectedUnclosedIsFreedAndLogged() throws Exception {
    ByteArrayOutputStream log = new ByteArrayOutputStream();
    PrintStream original = System.err;
    own(() -> System.setErr(original));
    System.setErr(new PrintStream(log, true));
    PinnedMemoryPool.initialize(KIB);
    Rmm.alloc(1234);
    Rmm.alloc(4321).noWarnLeakExpected();
    HostMemoryBuffer.allocate(KIB);
    HostMemoryBuffer.allocateRaw(1);
    new Cuda.Stream(true).sync();
    new Cuda.Event().sync();
    collectUntil(() -> log.toString().split("WAS LEAKED", -1).length > 5 && MemoryCleaner.shutdownBlockers().isEmpty());
    assertContains(log.toString(), "DEVICE BUFFER of 1234 bytes", "A PINNED HOST BUFFER", "A HOST BUFFER", "STREAM",
        "EVENT");
    assertFalse(log.toString().contains("4321 bytes"));
    assertWholePoolIsAllocatable();
    assertNotNull(own(PinnedMemoryPool.tryAllocate(KIB)));
  }

  @Test
  void aBlockedShutdownNamesTheBuffersAndLeavesRmmUsable() {
    own(Rmm.alloc(100));
    own(Rmm.alloc(5000));
    RmmException blocked = assertThrows(RmmException.class, () -> Rmm.shutdown(10, 50, TimeUnit.MILLISECONDS));
    assertContains(blocked.getMessage(), "2 device buffer(s) of 5100 bytes",
        "largest is a DEVICE BUFFER of 5000 bytes");
    own(Rmm.alloc(1));
    assertEquals(5101, Rmm.getTotalBytesAllocated());
  }

  @Test
  void shutdownCollectsLeaksWhoseCallbacksUseRmm() {
    Recorder handler = new Recorder() {
      @Override
      public void onDeallocated(long size) {
        note("total", Rmm.getTotalBytesAllocated());
        Rmm.clearEventHandler();
      }
    };
    Rmm.alloc(KIB).noWarnLeakExpected();
    Rmm.setEventHandler(handler, true);
    own(HostMemoryBuffer.allocate(1));
    own(new Cuda.Stream(true));
    Rmm.shutdown(50, 30_000, TimeUnit.MILLISECONDS);
    assertFalse(Rmm.isInitialized());
    assertEquals(List.of("total 0"), handler.calls);
  }

  @Test
  void blockersCanBeFreedByForce() {
    DeviceMemoryBuffer live = own(Rmm.alloc(KIB));
    live.noWarnLeakExpected();
    own(live.slice(0, 1)).noWarnLeakExpected();
    MemoryCleaner.cleanAllRmmBlockers();
    assertWholePoolIsAllocatable();
    Rmm.shutdown(0, 0, TimeUnit.SECONDS);
  }

  @Test
  @Tag("process")
  void debuggingShowsWhereReferencesChanged() throws Exception {
    assertFalse(MemoryCleaner.configuredDefaultShutdownHook());
    assertNull(MemoryCleaner.removeDefaultShutdownHook());
    Jvm jvm = new Jvm(folder).option("-Dai.rapids.refcount.debug=true");
    assertContains(jvm.run(LeaksTest.class, "exitWithOpenBuffer").succeeded().err(),
        "still open at exit", "INC by main", "DEC by main", "LeaksTest.exitWithOpenBuffer");
  }

  static void exitWithOpenBuffer() {
    HostMemoryBuffer buffer = HostMemoryBuffer.allocate(1);
    buffer.incRefCount();
    buffer.close();
    System.exit(buffer.getRefCount() - 1);
  }

  @Test
  @Tag("process")
  void aPoolFullOfLeaksIsCollectedBeforeARequestFails() throws Exception {
    Outcome outcome = new Jvm(folder).option("-Xmn128m").run(LeaksTest.class, "leakTheWholePool").succeeded();
    assertEquals("", outcome.out());
    assertContains(outcome.err(), "WAS LEAKED", "LeaksTest.leakTheWholePool");
    assertContains(new Jvm(folder).option("-XX:+DisableExplicitGC").option("-Xmn128m")
        .run(LeaksTest.class, "leakTheWholePool").out(), "leaked buffers still count as live, since the JVM ignores");
  }

  static void leakTheWholePool() {
    Rmm.initialize(POOL, null, 8 * MIB);
    try {
      for (int batch = 0; batch < 100; batch++) {
        Rmm.alloc(MIB);
      }
    } catch (OutOfMemoryError e) {
      System.out.println(e.getMessage());
      return;
    }
    assertContains(assertOutOfMemory(9 * MIB, null).getMessage(), "leaked buffers held 4.00 MiB");
  }

  @Test
  @Tag("process")
  void threadsAndRetryBlocksShareASearchAndSmallLeaksDoNotEarnMore() throws Exception {
    new Jvm(folder).option("-Xmn128m").run(LeaksTest.class, "failBehindLeaks").succeeded();
  }

  static void failBehindLeaks() throws Exception {
    Rmm.initialize(POOL, null, 8 * MIB);
    for (int round = 0; round < 10; round++) {
      Rmm.alloc(8 * MIB).noWarnLeakExpected();
      inThreads(8, index -> Rmm.alloc(KIB).close());
    }
    try (SpillStore store = SpillStore.install(new SpillOptions())) {
      Rmm.alloc(8 * MIB).noWarnLeakExpected();
      try (MemoryTask task = store.openTask("behind a leak")) {
        task.retry(() -> Rmm.alloc(MIB)).close();
      }
    }
    LongSupplier collections = () -> ManagementFactory.getGarbageCollectorMXBeans().stream()
        .mapToLong(GarbageCollectorMXBean::getCollectionCount).sum();
    long before = collections.getAsLong();
    for (int failure = 0; failure < 200; failure++) {
      Rmm.alloc(256).noWarnLeakExpected();
      assertOutOfMemory(9 * MIB, null);
    }
    assertTrue(collections.getAsLong() - before < 20);
  }
}
