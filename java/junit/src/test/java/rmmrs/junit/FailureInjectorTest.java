package rmmrs.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmEventHandler;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import org.junit.jupiter.api.Test;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;

@SuppressWarnings("try")
class FailureInjectorTest {
  @WithRmm
  static class Struck {
    @Test
    void onlyThatAllocation(FailureInjector failures, SpillStore store) {
      try (SpillableBuffer idle = store.allocate(1000, null)) {
        failures.outOfMemoryAfter(1);
        failures.outOfMemoryAfter(3);
        try (DeviceMemoryBuffer first = Rmm.alloc(8); DeviceMemoryBuffer slice = first.slice(0, 4)) {
          Rmm.alloc(0).close();
          assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(8));
          Rmm.alloc(8).close();
          assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(8));
        }
        assertEquals(1000, Rmm.getTotalBytesAllocated());
      }
    }

    @Test
    void withAHandler(FailureInjector failures) {
      List<Long> asked = new ArrayList<>();
      Rmm.setEventHandler(new RmmEventHandler() {
        @Override
        public boolean onAllocFailure(long size, int retryCount) {
          asked.add(size);
          return size == 100;
        }
      });
      failures.outOfMemoryAfter(0);
      failures.outOfMemoryAfter(1);
      Rmm.alloc(100).close();
      assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(200));
      assertEquals(List.of(100L, 200L), asked);
    }

    @Test
    void onAnotherThread(FailureInjector failures) {
      failures.outOfMemoryAfter(0);
      assertInstanceOf(OutOfMemoryError.class,
          assertThrows(CompletionException.class, CompletableFuture.supplyAsync(() -> Rmm.alloc(8))::join).getCause());
    }

    @Test
    void inABlock(FailureInjector failures) {
      failures.outOfMemoryAfter(1);
      assertEquals("[1000] after 1 retries", work());
    }

    @Test
    void retry(FailureInjector failures) {
      failures.retryAfter(0);
      assertEquals("[1000] after 1 retries", CompletableFuture.supplyAsync(FailureInjectorTest::work).join());
    }

    @Test
    void split(FailureInjector failures) {
      failures.splitAfter(0);
      failures.splitAfter(1);
      assertEquals("[500, 250, 250] after 0 retries", work());
    }
  }

  @Test
  void aFailureStrikesWhereItWasAimed() {
    Outcomes.of(Struck.class).assertAllPassed(6);
  }

  @WithRmm
  static class Missed {
    static FailureInjector kept;

    @Test
    void plain(FailureInjector failures) {
      kept = failures;
      failures.outOfMemoryAfter(1);
      Rmm.alloc(8).close();
    }

    @Test
    void retry(FailureInjector failures) {
      failures.retryAfter(0);
      Rmm.alloc(8).close();
    }

    @Test
    void failsBefore(FailureInjector failures) {
      failures.outOfMemoryAfter(0);
      throw new IllegalStateException("its own");
    }

    @Test
    void uncaught(FailureInjector failures) {
      failures.outOfMemoryAfter(0);
      Rmm.alloc(8).close();
    }

    @Test
    void negative(FailureInjector failures) {
      failures.outOfMemoryAfter(-1);
    }

    @Test
    void twice(FailureInjector failures) {
      failures.outOfMemoryAfter(2);
      failures.outOfMemoryAfter(2);
    }

    @Test
    @WithRmm(spillStore = false)
    void noStore(FailureInjector failures) {
      failures.splitAfter(0);
    }
  }

  @Test
  void aFailureThatIsMissedOrMisusedFailsTheTest() {
    Outcomes outcomes = Outcomes.of(Missed.class);
    outcomes.assertFailed("plain", "never struck: it was for allocation 2 of the test, which made 1");
    outcomes.assertFailed("retry", "1 injected failure(s) never struck");
    assertEquals(0, outcomes.assertFailed("failsBefore", "its own").getSuppressed().length);
    outcomes.assertFailed("uncaught", "a failure was injected for 8 bytes");
    outcomes.assertFailed("negative", "must not be negative, but is -1");
    outcomes.assertFailed("twice", "is to fail already");
    outcomes.assertFailed("noStore", "without a spill store");
    assertEquals("This FailureInjector belongs to a test that has ended",
        assertThrows(IllegalStateException.class, () -> Missed.kept.outOfMemoryAfter(0)).getMessage());
  }

  /** Code that opens its own task, and allocates once outside its block. */
  private static String work() {
    try (MemoryTask task = SpillStore.current().openTask("work"); DeviceMemoryBuffer outside = Rmm.alloc(8)) {
      List<Long> pieces = task.retry(1000L, size -> List.of(size / 2, size / 2), size -> {
        Rmm.alloc(size).close();
        return size;
      });
      return pieces + " after " + task.getReport().getRetries() + " retries";
    }
  }
}
