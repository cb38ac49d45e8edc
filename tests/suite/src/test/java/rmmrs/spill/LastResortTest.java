package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Overflow comes after spilling, rolling back and splitting. */
class LastResortTest extends SpillingTest {
  private static final long SIZE = 16 * MIB;

  @BeforeEach
  void start() {
    setProperty("ai.rapids.cudf.pool.overflow", "64MiB");
    install(SIZE, options(GIB));
  }

  private static long use(long size) {
    try (DeviceMemoryBuffer first = Rmm.alloc(size / 2); DeviceMemoryBuffer second = Rmm.alloc(size / 2)) {
      return first.getLength() + second.getLength();
    }
  }

  @Test
  void whatCanBeSpilledGoesFirst() {
    SpillableBuffer idle = own(stamped(SIZE, 3, null));
    own(Rmm.alloc(SIZE));
    assertEquals(List.of(SIZE, 0L), List.of(gauge("spillHostBytes"), gauge("overflowCount")));
    assertStamp(idle, 3, null);
    assertEquals(1, gauge("overflowCount"));
  }

  @Test
  void whatHasOverflowedDoesNotKeepThePoolFromSpilling() {
    own(Rmm.alloc(62 * MIB));
    for (int index = 0; index < 16; index++) {
      own(stamped(MIB, index, null));
    }
    own(Rmm.alloc(8 * MIB));
    assertEquals(List.of(8 * MIB, 1L), List.of(gauge("spillHostBytes"), gauge("overflowCount")));
  }

  @Test
  void anIdleBufferThatHasOverflowedMakesWay() {
    SpillableBuffer idle = own(stamped(40 * MIB, 4, null));
    Rmm.alloc(40 * MIB).close();
    assertEquals(40 * MIB, gauge("spillHostBytes"));
    assertStamp(idle, 4, null);
  }

  @Test
  void nothingIsSpilledForARequestBeyondTheLimit() {
    own(Rmm.alloc(20 * MIB));
    own(stamped(MIB, 1, null));
    assertOutOfMemory(GIB, null);
    assertEquals(0, gauge("spillHostBytes"));
  }

  @Test
  void aHelperDoesNotWaitForTheLastResortOfTheThreadThatWaitsForIt() {
    store.close();
    store = own(SpillStore.install(options(GIB).withWaitLimit(Duration.ofHours(1))));
    MemoryTask task = own(store.openTask("hopeless"));
    assertThrows(DeviceMemoryExhaustedException.class, () -> task.retry(
        () -> task.submit(work -> new Thread(work).start(), () -> task.retry(() -> use(GIB))).get()));
  }

  @Test
  void workThatIsLargerThanThePoolWaitsForTheHolderOfTheOverflow() throws Exception {
    MemoryTask holder = own(store.openTask("holder"));
    DeviceMemoryBuffer overflowed = holder.retry(() -> Rmm.alloc(40 * MIB));
    for (int block = 0; block < 10; block++) {
      holder.retry(() -> use(MIB));
    }
    FutureTask<Long> waiter = inBackground(() -> {
      try (MemoryTask task = store.openTask("waiter")) {
        task.retry(() -> Rmm.alloc(40 * MIB)).close();
        return task.getReport().getPeakBytes();
      }
    });
    await(() -> gauge("waitingTasks") == 1);
    overflowed.close();
    assertEquals(40 * MIB, waiter.get());
  }

  @Test
  void anOlderTaskSleepsWhileAYoungerHasTheOverflow() throws Exception {
    CountDownLatch isTaken = new CountDownLatch(1);
    AtomicInteger attempts = new AtomicInteger();
    try (MemoryTask older = store.openTask("older")) {
      FutureTask<Long> younger = inBackground(() -> {
        try (MemoryTask task = store.openTask("younger")) {
          return task.retry(() -> {
            try (DeviceMemoryBuffer buffer = Rmm.alloc(40 * MIB)) {
              isTaken.countDown();
              await(() -> gauge("waitingTasks") > 0);
              Thread.sleep(100);
              return buffer.getLength();
            }
          });
        }
      });
      isTaken.await();
      older.retry(() -> {
        attempts.incrementAndGet();
        Rmm.alloc(40 * MIB).close();
        return null;
      });
      assertEquals(List.of(40 * MIB, 3), List.of(younger.get(), attempts.get()));
    }
  }

  @Test
  void tasksThatEachTakeHalfOfItAndWantMoreBothFinish() throws Exception {
    for (int round = 0; round < 20; round++) {
      inThreads(2, index -> {
        try (MemoryTask task = store.openTask("half " + index)) {
          assertEquals(60 * MIB, task.retry(() -> use(60 * MIB)));
        }
      });
      Rmm.trim(SIZE);
    }
  }

  @Test
  void tasksThatEachFitAloneTakeTurnsAtIt() throws Exception {
    inThreads(4, index -> {
      try (MemoryTask task = store.openTask("turn " + index)) {
        assertEquals(40 * MIB, task.retry(() -> {
          try (DeviceMemoryBuffer buffer = Rmm.alloc(40 * MIB)) {
            Thread.sleep(50);
            return buffer.getLength();
          }
        }));
      }
    });
  }

  @Test
  void workThatCanBeSplitIsSplitEvenAroundAnInnerBlock() {
    try (MemoryTask task = store.openTask("halves")) {
      assertEquals(List.of(12 * MIB, 12 * MIB),
          task.retry(24 * MIB, size -> List.of(size / 2, size / 2), size -> task.retry(() -> use(size))));
    }
    assertEquals(0, gauge("overflowCount"));
  }

  @Test
  void workThatCannotBeSplitOverflowsAsFarAsTheLimitGoes() throws Exception {
    inThreads(3, index -> {
      try (MemoryTask task = store.openTask("whole " + index)) {
        assertEquals(24 * MIB, task.retry(() -> use(24 * MIB)));
      }
    });
    try (MemoryTask task = store.openTask("large")) {
      assertEquals(60 * MIB, task.retry(() -> use(60 * MIB)));
      assertContains(assertThrows(DeviceMemoryExhaustedException.class, () -> task.retry(() -> use(80 * MIB)))
          .getMessage(), "cannot be split", "overflow has 41943040 bytes", "its limit is");
    }
    assertNothingIsLeft();
  }
}
