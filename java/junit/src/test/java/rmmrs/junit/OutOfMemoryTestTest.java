package rmmrs.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;

@SuppressWarnings("try")
class OutOfMemoryTestTest {
  private static final String FIRST_RUN = "no allocation fails";

  static class Careful {
    @BeforeEach
    void isNotCounted() {
      Rmm.alloc(8).close();
    }

    @OutOfMemoryTest
    void closesEverything() {
      try (DeviceMemoryBuffer first = Rmm.alloc(100); DeviceMemoryBuffer second = Rmm.alloc(200)) {
        CompletableFuture.runAsync(() -> Rmm.alloc(300).close()).join();
      }
    }
  }

  @Test
  void eachAllocationFailsOnce() {
    Outcomes outcomes = Outcomes.of(Careful.class);
    outcomes.assertAllPassed(4);
    assertEquals(List.of(FIRST_RUN, "allocation 1 of 3 fails", "allocation 2 of 3 fails", "allocation 3 of 3 fails"),
        outcomes.names());
  }

  static class Careless {
    @OutOfMemoryTest
    void leaksIfTheSecondFails() {
      DeviceMemoryBuffer first = Rmm.alloc(100);
      DeviceMemoryBuffer second = Rmm.alloc(200);
      first.close();
      second.close();
      try {
        Rmm.alloc(300).close();
      } catch (OutOfMemoryError e) {
        throw new IllegalStateException("something else");
      }
    }
  }

  @Test
  void onlyTheFaultyPathsFail() {
    Outcomes outcomes = Outcomes.of(Careless.class);
    outcomes.assertPassed(FIRST_RUN, "allocation 1 of 3 fails");
    outcomes.assertFailed("allocation 2 of 3 fails", "1 device buffer of 100 bytes", "leaksIfTheSecondFails");
    outcomes.assertFailed("allocation 3 of 3 fails", "something else");
  }

  @WithRmm(poolSize = "1MiB")
  static class Retrying {
    static final List<Long> RETRIES = new ArrayList<>();

    @OutOfMemoryTest
    void finishes(SpillStore store) {
      assertEquals(1 << 20, Rmm.getPoolSize());
      try (MemoryTask task = store.openTask("work")) {
        task.retry(() -> {
          try (DeviceMemoryBuffer scratch = Rmm.alloc(100)) {
            return store.allocate(200, null);
          }
        }).close();
        RETRIES.add(task.getReport().getRetries());
      }
    }
  }

  @Test
  void aRetryBlockRollsBackAtEachAllocation() {
    Outcomes.of(Retrying.class).assertAllPassed(3);
    assertEquals(List.of(0L, 1L, 1L), Retrying.RETRIES);
  }

  static class Broken {
    @OutOfMemoryTest
    void alwaysLeaks() {
      Rmm.alloc(100);
    }
  }

  static class Idle {
    @OutOfMemoryTest
    void allocatesNothing() {}
  }

  @Test
  void aFailedFirstRunIsTheOnlyOne() {
    Outcomes outcomes = Outcomes.of(Broken.class);
    outcomes.assertFailed(FIRST_RUN, "device buffer of 100 bytes");
    assertEquals(List.of(FIRST_RUN), outcomes.names());
    Outcomes.of(Idle.class).assertFailed(FIRST_RUN, "allocates no device memory");
  }

  static class Caching {
    private static boolean isCached;

    @OutOfMemoryTest
    void allocatesOnlyOnce() {
      if (!isCached) {
        Rmm.alloc(100).close();
        isCached = true;
      }
    }
  }

  @Test
  void aRunThatMissesItsAllocationFails() {
    Outcomes.of(Caching.class).assertFailed("allocation 1 of 1 fails", "never struck");
  }
}
