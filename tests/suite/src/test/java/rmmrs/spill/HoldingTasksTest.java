package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmHolders;
import ai.rapids.cudf.RmmHolders.CallSites;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import javax.management.ReflectionException;
import javax.management.RuntimeMBeanException;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Tasks, pins and spillable buffers among the holders. */
class HoldingTasksTest extends TaskTest {
  @BeforeEach
  void captureEverything() {
    install();
    RmmHolders.setCallSites(CallSites.ALL);
    own(() -> RmmHolders.setCallSites(CallSites.SAMPLED));
  }

  private SpillableBuffer load(long units) {
    return store.allocate(units * UNIT, null);
  }

  private static DeviceMemoryBuffer scan(SpillableBuffer buffer) {
    return buffer.pin();
  }

  private static DeviceMemoryBuffer scratch(long units) {
    return Rmm.alloc(units * UNIT);
  }

  @Test
  void liveBytesAreSplitByUseAndAPinnedBufferIsThePinnersOnce() {
    SpillableBuffer table = own(load(40));
    own(load(20));
    MemoryTask task = own(store.openTask("join; <b>\nnext"));
    own(scan(table));
    own(table.pinReadOnly());
    own(scratch(10));
    RmmHolders holders = RmmHolders.now();
    assertContains(holders.toString(),
        "70.00 KiB (10.00 KiB plain, 40.00 KiB pinned in use, 20.00 KiB spillable, 0 B native)",
        "40.00 KiB in 1 buffer: rmmrs.spill.HoldingTasksTest.scan(",
        "20.00 KiB in 1 buffer: rmmrs.spill.HoldingTasksTest.load(",
        "Tasks that hold most:\n  50.00 KiB: join; <b> next\n  20.00 KiB: outside any task");
    List<String> dump = holders.toCollapsedStacks().lines().toList();
    assertEquals(3, dump.size());
    assertTrue(dump.get(0).matches("\\[pinned in use];.*\\.scan\\S+;rmmrs.spill.SpillableBuffer.pin\\S+;"
        + "\\[task: join, <b> next] 40960"), dump.get(0));
    assertEquals(0, task.getReport().getLeakedBytes());
  }

  @Test
  void onlyTheFailureThatReachesTheCallerNamesHoldersAndTheyIncludeWhatWasRolledBack() throws Exception {
    try (MemoryTask loader = store.openTask("loader")) {
      own(scratch(20)).noWarnLeakExpected();
      assertEquals(20 * UNIT, loader.getReport().getPeakBytes());
    }
    Path dumps = folder.resolve("dumps");
    System.setProperty("ai.rapids.cudf.dump.dir", dumps.toString());
    own(() -> System.clearProperty("ai.rapids.cudf.dump.dir"));
    List<String> retried = new ArrayList<>();
    MemoryTask task = own(store.openTask("greedy"));
    MemoryTask.Step<Long, Long, RuntimeException> work = piece -> {
      try (DeviceMemoryBuffer first = Rmm.alloc(70 * UNIT)) {
        return task.retry(() -> use(30)) + first.getLength();
      } catch (DeviceMemoryExhaustedException inner) {
        retried.add(inner.getMessage() + inner.getSuppressed()[0]);
        throw inner;
      }
    };
    String message =
        assertThrows(DeviceMemoryExhaustedException.class, () -> task.retry(4L, TaskTest::halves, work)).getMessage();
    assertTrue(retried.size() >= 3 && retried.stream().noneMatch(text -> text.contains("\n")), retried.toString());
    assertContains(message, "was split 2 time(s)", "the pool is full", "\nLive on device 0: 90.00 KiB",
        "70.00 KiB: greedy\n  20.00 KiB: loader, which has ended");
    assertEquals(1, dumps.toFile().list().length);
    assertContains(Files.readString(dumps.toFile().listFiles()[0].toPath().resolve("live.collapsed")),
        "[task: greedy]");
    assertContains(assertOutOfMemory(90 * UNIT, null).getMessage(), "HoldingTasksTest.scratch(");
  }

  @Test
  void aTasksLeaksHaveCallSitesAndAForgottenPinCounts() {
    SpillableBuffer cached = own(load(30));
    MemoryTask task = store.openTask("forgetful");
    own(scan(cached));
    own(scan(cached));
    own(scan(load(20)));
    load(10);
    store.spill(Long.MAX_VALUE);
    own(scratch(5));
    task.close();
    TaskReport report = task.getReport();
    assertEquals(List.of(6L, 65 * UNIT), List.of(report.getLeakedBuffers(), report.getLeakedBytes()));
    assertContains(report.toString(), "50.00 KiB in 2 buffers: rmmrs.spill.HoldingTasksTest.scan(",
        "10.00 KiB in 1 buffer: rmmrs.spill.HoldingTasksTest.load(",
        "5.00 KiB in 1 buffer: rmmrs.spill.HoldingTasksTest.scratch(");
    assertTrue(report.toString().endsWith(report.getLeakSites()));
  }

  @Test
  void aCollectedPinIsLoggedWithItsSizeAndCallSite() throws Exception {
    SpillableBuffer cached = own(load(30));
    String log = logged(unused -> {
      scan(cached);
      collectUntil(() -> gauge("spillableBytes") > 0);
      // The cleaner logs after it has released, and takes one leak at a time.
      scratch(1).noWarnLeakExpected();
      collectUntil(() -> Rmm.getTotalBytesAllocated() == 30 * UNIT);
    });
    assertContains(log, "A PIN of a spillable buffer of 30720 bytes WAS LEAKED", "It was pinned",
        "HoldingTasksTest.scan(");
    assertFalse(log.contains("HoldingTasksTest.load("), log);
  }

  @Test
  void theBeanGivesDumpsAndChangesWhatIsCaptured() throws Exception {
    assertTrue(MemoryGauges.registerBean());
    own(MemoryGauges::unregisterBean);
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    ObjectName bean = new ObjectName("rmmrs:type=Memory");
    use(90);
    own(scratch(10));
    assertEquals(4, server.getMBeanInfo(bean).getOperations().length);
    assertContains((String) server.invoke(bean, "describeHolders", null, null), "10.00 KiB in 1 buffer");
    assertContains((String) server.invoke(bean, "dumpLive", null, null), ".scratch(", " 10240\n");
    assertContains((String) server.invoke(bean, "dumpPeak", new Object[0], new String[0]), ".use(", " 92160\n");
    String[] text = {String.class.getName()};
    assertEquals("all", server.invoke(bean, "captureCallSites", new Object[] {" Off"}, text));
    assertEquals(CallSites.OFF, RmmHolders.getCallSites());
    assertContains(assertThrows(RuntimeMBeanException.class,
        () -> server.invoke(bean, "captureCallSites", new Object[] {"on"}, text)).getMessage(), "off, sampled, all");
    assertThrows(ReflectionException.class, () -> server.invoke(bean, "dump", null, null));
  }
}
