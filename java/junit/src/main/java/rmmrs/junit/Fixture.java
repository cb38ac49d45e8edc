package rmmrs.junit;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import ai.rapids.cudf.RmmDeviceMemoryResource;
import ai.rapids.cudf.RmmException;
import ai.rapids.cudf.RmmHolders;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.extension.ExtensionConfigurationException;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/** The pool and the spill store of one test. */
final class Fixture {
  static final String DEFAULT_POOL_SIZE = "256MiB";

  final FailureInjector injector = new FailureInjector();
  /** Null if none was asked for. */
  final SpillStore store;
  private final LeakDetector leaks = new LeakDetector(injector::onAllocation);
  private final RmmHolders.CallSites callSitesBefore = RmmHolders.getCallSites();

  Fixture(String poolSize, boolean hasStore) {
    long poolBytes = parse(poolSize);
    if (Rmm.isInitialized()) {
      throw new ExtensionConfigurationException("Rmm is initialized already, so the test cannot have a pool of its "
          + "own. Remove the call of Rmm.initialize, or have the earlier test that made it call Rmm.shutdown");
    }
    try {
      Rmm.initialize(RmmAllocationMode.POOL, null, poolBytes);
    } catch (OutOfMemoryError | IllegalArgumentException e) {
      throw new ExtensionConfigurationException("Cannot make a pool of " + poolSize + ". " + e.getMessage(), e);
    }
    try {
      store = hasStore ? SpillStore.install(new SpillOptions()) : null;
    } catch (RuntimeException e) {
      removePool();
      throw e;
    }
    // Or a task's report would only estimate its call sites.
    RmmHolders.setCallSites(RmmHolders.CallSites.ALL);
    leaks.start();
  }

  /** Removes everything, and then throws if anything was amiss. */
  void finish(boolean hasPassed) {
    List<String> problems = new ArrayList<>();
    try {
      List<String> unused = injector.finish();
      // A test that has failed may not have got that far.
      if (hasPassed) {
        problems.addAll(unused);
      }
      problems.addAll(leaks.finish());
    } finally {
      RmmHolders.setCallSites(callSitesBefore);
      try {
        Current.store().ifPresent(SpillStore::close);
      } finally {
        removePool();
      }
    }
    if (!problems.isEmpty()) {
      throw new AssertionError(String.join("\n", problems));
    }
  }

  private static long parse(String poolSize) {
    try {
      return RmmByteSize.parse(poolSize);
    } catch (IllegalArgumentException e) {
      throw new ExtensionConfigurationException("The poolSize of @WithRmm is invalid: " + e.getMessage(), e);
    }
  }

  private static void removePool() {
    try {
      Rmm.shutdown(0, 0, TimeUnit.SECONDS);
    } catch (RmmException blocked) {
      // By a buffer that is older than the test, or by a native library's block. Those stay valid.
      RmmDeviceMemoryResource pool = Rmm.setCurrentDeviceResource(null, null, true);
      if (pool != null) {
        pool.close();
      }
    }
  }
}
