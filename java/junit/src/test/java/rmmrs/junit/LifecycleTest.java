package rmmrs.junit;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmOptions;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Nested;
import org.junit.jupiter.api.RepeatedTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import rmmrs.spill.SpillStore;

@SuppressWarnings("try")
class LifecycleTest {
  private static final String BACKEND = "ai.rapids.cudf.backend";

  @WithRmm(poolSize = "4MiB")
  abstract static class Base {}

  static class Settings extends Base {
    private DeviceMemoryBuffer input;

    @BeforeEach
    void open() {
      assertEquals(0, Rmm.getMaximumTotalBytesAllocated());
      input = Rmm.alloc(1000);
    }

    @AfterEach
    void close() {
      input.close();
    }

    @Test
    void ofTheClass(SpillStore store) {
      assertEquals(4 << 20, Rmm.getPoolSize());
      assertSame(SpillStore.current(), store);
      assertEquals(System.getProperty(BACKEND), Cuda.getBackendName());
    }

    @Test
    @WithRmm(spillStore = false)
    void ofTheMethod() {
      assertEquals(256 << 20, Rmm.getPoolSize());
      assertTrue(Current.store().isEmpty());
    }

    @Nested
    class Inner {
      @Test
      void ofTheEnclosingClass() {
        assertEquals(4 << 20, Rmm.getPoolSize());
      }
    }
  }

  @Test
  void theNearestAnnotationAppliesAroundBeforeEachAndAfterEach() {
    Outcomes.of(Settings.class).assertAllPassed(3);
  }

  @WithRmm
  static class Meddling {
    private static DeviceMemoryBuffer older;

    @BeforeAll
    static void open() {
      older = Rmm.alloc(1000);
    }

    @AfterAll
    static void close() {
      Cuda.memset(older.getAddress(), (byte) 0, 1000);
      older.close();
    }

    @Test
    void closesTheStore(SpillStore store) {
      store.close();
    }

    @Test
    void removesThePool() {
      Rmm.setCurrentDeviceResource(null, null, true).close();
    }
  }

  static class Restarting extends Base {
    @Test
    void reinitializes(FailureInjector failures) {
      Rmm.reinitialize(new RmmOptions().withPool(true).withInitialPoolSize("1MiB"));
      failures.outOfMemoryAfter(0);
      assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(8));
    }
  }

  @Test
  void aTestMayChangeTheSetUpAndItsClassMayHoldBuffers() {
    Outcomes.of(Map.of(), Meddling.class, Restarting.class).assertAllPassed(3);
  }

  static class Mistaken {
    @Test
    @WithRmm(poolSize = "lots")
    void noSize() {}

    @Test
    @WithRmm(poolSize = "1PiB")
    void tooLarge() {}

    @Test
    @WithRmm(spillStore = false)
    void noStore(SpillStore store) {}

    @Test
    @WithRmm(poolSize = "1MiB")
    void full() {
      Rmm.alloc(2 << 20).close();
    }
  }

  static class TooEarly extends Base {
    TooEarly(SpillStore store) {}

    @Test
    void inConstructor() {}
  }

  @Test
  void aMistakeFailsOneTestAndIsNamed() {
    Outcomes outcomes = Outcomes.of(Map.of(), Mistaken.class, TooEarly.class);
    outcomes.assertFailed("noSize", "poolSize", "lots");
    outcomes.assertFailed("tooLarge", "Cannot make a pool of 1PiB");
    outcomes.assertFailed("noStore", "spillStore = false");
    outcomes.assertFailed("inConstructor", "only while a test is set up");
    assertInstanceOf(OutOfMemoryError.class, outcomes.assertFailed("full", "requested 2097152 bytes").getCause());
  }

  @Test
  void anotherPoolIsLeftAlone() {
    Backend.select();
    Rmm.initialize(RmmAllocationMode.POOL, null, 1 << 20);
    try {
      assertTrue(assertThrows(ExtensionConfigurationException.class, () -> new Fixture("2MiB", true)).getMessage()
          .startsWith("Rmm is initialized already"));
      assertEquals(1 << 20, Rmm.getPoolSize());
    } finally {
      Rmm.shutdown();
    }
  }

  static class OnMethod {
    @RepeatedTest(value = 20, name = "method {currentRepetition}")
    @WithRmm(poolSize = "1MiB")
    void fillsThePool() {
      Rmm.alloc(1 << 20).close();
    }
  }

  @Test
  void aBackendThatComesTooLateIsAnError() {
    Backend.select();
    String running = Cuda.getBackendName();
    String other = running.equals("host") ? "cuda" : "host";
    String before = System.setProperty(BACKEND, other);
    try {
      Outcomes.of(OnMethod.class).assertFailed("method 1", "too late to choose the backend '" + other, running);
      System.setProperty(BACKEND, "auto");
      Outcomes.of(OnMethod.class).assertAllPassed(20);
    } finally {
      System.setProperty(BACKEND, before);
    }
  }

  static class OnClass extends Base {
    @RepeatedTest(value = 20, name = "class {currentRepetition}")
    void fillsThePool() {
      Rmm.alloc(4 << 20).close();
    }
  }

  static class Bystander {
    @RepeatedTest(value = 20, name = "bystander {currentRepetition}")
    void seesNoPool() {
      assertFalse(Rmm.isInitialized());
    }
  }

  @Test
  void parallelExecutionKeepsTestsApart() {
    String prefix = "junit.jupiter.execution.parallel.";
    Outcomes.of(Map.of(prefix + "enabled", "true", prefix + "mode.default", "concurrent",
        prefix + "config.strategy", "fixed", prefix + "config.fixed.parallelism", "4"),
        OnMethod.class, OnClass.class, Bystander.class, OutOfMemoryTestTest.Careful.class).assertAllPassed(64);
  }
}
