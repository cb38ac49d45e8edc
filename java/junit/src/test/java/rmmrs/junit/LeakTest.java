package rmmrs.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.Tenant;

@SuppressWarnings("try")
class LeakTest {
  /** Keeps leaks from the collector. */
  private static final List<Object> KEPT = new ArrayList<>();
  private static Outcomes outcomes;

  @WithRmm(poolSize = "8MiB")
  static class Leaky {
    /** Every test is also the one after a leak. */
    @BeforeEach
    void startsClean() {
      assertTrue(Current.task().isEmpty());
      Rmm.alloc(8 << 20).close();
    }

    @Test
    void device() {
      KEPT.add(Rmm.alloc(1000));
    }

    @Test
    void driver() {
      KEPT.add(Rmm.allocCuda(1000, null));
    }

    @Test
    void slice() {
      try (DeviceMemoryBuffer whole = Rmm.alloc(1000)) {
        KEPT.add(whole.slice(0, 10));
      }
    }

    @Test
    void pin(SpillStore store) {
      try (SpillableBuffer buffer = store.allocate(1000, null)) {
        store.spill(Long.MAX_VALUE);
        KEPT.add(buffer.pinReadOnly());
      }
    }

    @Test
    void spillable(SpillStore store) {
      store.allocate(1000, null);
    }

    @Test
    void spilled(SpillStore store) {
      store.allocate(1000, null);
      store.spill(Long.MAX_VALUE);
    }

    @Test
    void host() {
      KEPT.add(HostMemoryBuffer.allocate(1000));
    }

    @Test
    void otherThread() {
      KEPT.add(CompletableFuture.supplyAsync(() -> Rmm.alloc(1000)).join());
    }

    @Test
    void collected() {
      Rmm.alloc(8 << 20);
      // It fits only once the collector has found the first.
      Rmm.alloc(8 << 20).close();
    }

    @Test
    void pastItsTask(SpillStore store) {
      try (MemoryTask task = store.openTask("load")) {
        store.allocate(1000, null).outliveTask();
      }
    }

    @Test
    void inTask(SpillStore store) {
      try (MemoryTask task = store.openTask("load")) {
        store.allocate(1000, null);
      }
    }

    @Test
    void inAbortedTask(SpillStore store) {
      MemoryTask task = store.openTask("load");
      KEPT.add(Rmm.alloc(1000));
      task.abort();
    }

    @Test
    @WithRmm(poolSize = "8MiB", spillStore = false)
    void inOwnStore() {
      try (SpillStore store = SpillStore.install(new SpillOptions()); MemoryTask task = store.openTask("load")) {
        store.allocate(1000, null);
      }
    }

    @Test
    void withItsStore(SpillStore store) {
      store.allocate(1000, null);
      store.close();
    }

    @Test
    void inTenantsTask(SpillStore store) {
      try (Tenant tenant = store.openTenant("a", 1 << 20); MemoryTask task = tenant.openTask("load")) {
        store.allocate(1000, null);
      }
    }

    @Test
    void inTenant(SpillStore store) {
      try (Tenant tenant = store.openTenant("a", 1 << 20); MemoryTask task = tenant.openTask("load")) {
        store.allocate(1000, null).outliveTask();
      }
    }

    @Test
    void openTask(SpillStore store) {
      store.openTask("load");
    }

    @Test
    void many() {
      for (int round = 0; round < 3; round++) {
        KEPT.add(Rmm.alloc(1000));
      }
      KEPT.add(Rmm.alloc(5000));
    }

    @Test
    void failsItself() {
      KEPT.add(Rmm.alloc(1000));
      throw new IllegalStateException("its own");
    }

    @Test
    void expected() {
      DeviceMemoryBuffer cached = Rmm.alloc(1000);
      cached.noWarnLeakExpected();
      KEPT.add(cached);
    }

    @Test
    void tidy(SpillStore store) {
      try (MemoryTask task = store.openTask("load");
           SpillableBuffer adopted = store.adoptFromHost(HostMemoryBuffer.allocate(6 << 20));
           SpillableBuffer made = store.allocate(6 << 20, null);
           DeviceMemoryBuffer pin = adopted.pin();
           DeviceMemoryBuffer slice = pin.slice(0, 10)) {
        assertEquals(SpillableBuffer.Location.HOST, made.getLocation());
      }
    }
  }

  @BeforeAll
  static void run() {
    outcomes = Outcomes.of(Leaky.class);
  }

  @AfterAll
  static void forget() {
    KEPT.stream().filter(HostMemoryBuffer.class::isInstance).forEach(host -> ((HostMemoryBuffer) host).close());
    KEPT.clear();
  }

  @ParameterizedTest
  @CsvSource({
    "device, device buffer of 1000, Rmm.alloc",
    "driver, device buffer of 1000, Rmm.allocCuda",
    "slice, device slice of 10, DeviceMemoryBuffer.slice",
    "pin, pin of 1000, SpillableBuffer.pinReadOnly",
    "spillable, spillable buffer of 1000, SpillStore.allocate",
    "spilled, spillable buffer of 1000, SpillStore.allocate",
    "pastItsTask, spillable buffer of 1000, SpillStore.allocate",
    "withItsStore, spillable buffer of 1000, SpillStore.allocate",
    "host, host buffer of 1000, HostMemoryBuffer.allocate",
    "otherThread, device buffer of 1000, Rmm.alloc",
    "collected, device buffer of 8388608, Rmm.alloc",
  })
  void aLeakIsNamedOnceWithItsSizeAndCallSite(String test, String leak, String call) {
    List<String> lines = outcomes.assertFailed(test).getMessage().lines().toList();
    assertEquals(List.of("The test did not close 1 buffer(s)", "  1 " + leak + " bytes"), lines.subList(0, 2));
    assertTrue(lines.get(2).contains(call + "("), lines.get(2));
    assertTrue(lines.get(3).matches(".*Leaky.*" + test + ".*\\(LeakTest.java:\\d+\\)"), lines.get(3));
    assertFalse(lines.toString().contains("org.junit"), lines.toString());
  }

  @ParameterizedTest
  @CsvSource({"inTask", "inAbortedTask", "inOwnStore", "inTenantsTask"})
  void whatATaskReportsIsALeak(String test) {
    outcomes.assertFailed(test, "load' ended with 1 open buffer(s) of 1000 bytes", "Leaky." + test);
  }

  @Test
  void whatATenantIsLeftWithIsALeak() {
    outcomes.assertFailed("inTenant", "tenant 'a' ended with 1 open buffer(s) of 1000 bytes", "Leaky.inTenant");
  }

  @Test
  void anOpenTaskIsALeak() {
    outcomes.assertFailed("openTask", "did not close its task 'load'");
  }

  @Test
  void theLeaksOfACallSiteAreAddedUp() {
    String message = outcomes.assertFailed("many", "close 4 buffer(s)").getMessage();
    assertEquals(List.of("  1 device buffer of 5000 bytes", "  3 device buffers of 3000 bytes in all"),
        message.lines().filter(line -> line.matches("  \\d.*")).toList());
  }

  @Test
  void theTestsOwnFailureComesFirst() {
    Throwable failure = outcomes.assertFailed("failsItself", "its own");
    assertTrue(failure.getSuppressed()[0].getMessage().contains("device buffer of 1000 bytes"));
  }

  @Test
  void whatIsClosedOrExpectedIsNoLeak() {
    outcomes.assertPassed("tidy", "expected");
  }
}
