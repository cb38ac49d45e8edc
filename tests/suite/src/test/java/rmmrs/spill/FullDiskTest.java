package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static rmmrs.spill.SpillableBuffer.Location.DEVICE;
import static rmmrs.spill.SpillableBuffer.Location.DISK;
import static rmmrs.spill.SpillableBuffer.Location.HOST;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** There is room to spill 20 of the pool's 100 units. */
class FullDiskTest extends TaskTest {
  private void install(boolean onHost) {
    install(100 * UNIT, options(onHost ? 20 * UNIT : 0).withDiskLimit(onHost ? 0 : 20 * UNIT)
        .withWaitLimit(Duration.ofHours(1)));
  }

  private SpillableBuffer spilled() {
    SpillableBuffer buffer = stamped(20 * UNIT, 1, null);
    store.spill(1);
    return buffer;
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aCleanBufferLeavesInPlaceOfOlderOnesThatCannotBeWritten(boolean onHost) {
    install(onHost);
    SpillableBuffer clean = spilled();
    SpillableBuffer dirty = stamped(80 * UNIT, 2, null);
    clean.pinReadOnly().close();
    try (DeviceMemoryBuffer served = Rmm.alloc(20 * UNIT)) {
      assertEquals(List.of(DEVICE, onHost ? HOST : DISK), List.of(dirty.getLocation(), clean.getLocation()));
      assertContains(assertThrows(SpillException.class, () -> Rmm.alloc(served.getLength())).getMessage(),
          "disk limit");
    }
    assertStamp(clean, 1, null);
    assertStamp(dirty, 2, null);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void theCopyOfAPinnedBufferMakesRoomForAnother(boolean onHost) {
    install(onHost);
    SpillableBuffer clean = spilled();
    DeviceMemoryBuffer pinned = clean.pinReadOnly();
    SpillableBuffer dirty = stamped(20 * UNIT, 2, null);
    assertEquals(80, use(80));
    assertStamp(dirty, 2, null);
    pinned.close();
    dirty.close();
    use(100);
    clean.pinReadOnly().close();
    store.adoptFromHost(HostMemoryBuffer.allocateRaw(20 * UNIT));
    assertStamp(clean, 1, null);
  }

  @Test
  void aTaskWhoseIdleBuffersCannotBeWrittenIsWaitedFor() throws Exception {
    install(false);
    own(store.openTask("holder"));
    SpillableBuffer unwritable = stamped(60 * UNIT, 1, null);
    FutureTask<TaskReport> waiter = start(task -> task.retry(() -> use(60)));
    awaitWaiting(1);
    Thread.sleep(100);
    unwritable.close();
    assertEquals(0, waiter.get().getRetries());
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aBufferThatHasRoomLeavesInPlaceOfOneThatHasNone(boolean onHost) {
    install(onHost);
    SpillableBuffer large = stamped(60 * UNIT, 1, null).setPriority(-1);
    stamped(20 * UNIT, 2, null);
    assertEquals(List.of(40L, DEVICE), List.of(use(40), large.getLocation()));
  }

  @Test
  void aRetryBlockWaitsOrSplitsAndNamesTheDiskOnlyWhenItGivesUp() throws Exception {
    install(false);
    stamped(60 * UNIT, 1, null);
    CountDownLatch release = new CountDownLatch(1);
    startHolding(30, release);
    FutureTask<TaskReport> waiter = start(task -> task.retry(() -> use(40)));
    awaitWaiting(1);
    release.countDown();
    assertEquals(0, waiter.get().getRetries());
    MemoryTask task = own(store.openTask("large"));
    assertEquals(List.of(35L, 35L), task.retry(70L, TaskTest::halves, TaskTest::use));
    assertContains(assertThrows(SpillException.class, () -> task.retry(() -> use(70))).getMessage(), "disk limit");
  }
}
