package ai.rapids.cudf;

import java.util.Collections;
import java.util.Comparator;
import java.util.Iterator;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Ends {@link Rmm} once no device buffer or native block is live. */
final class Shutdown {
  private static final long POLL_MILLIS = 10;

  private Shutdown() {}

  static void run(long gcIntervalNanos, long maxWaitNanos) {
    CurrentResource.requireNoReadLock();
    BlockCleaner.freeOrphans();
    // Waiting takes no lock, so that the callbacks of the frees it waits for can do anything.
    awaitBlockers(gcIntervalNanos, maxWaitNanos);
    CurrentResource.runExclusively(() -> {
      if (!NativeLibrary.isStarted()) {
        requireNoBlockers();
        return;
      }
      Iterator<CurrentResource> all = CurrentResource.all().values().iterator();
      // Set before looking for open buffers, so that an allocation that cannot be seen yet undoes itself.
      CurrentResource.setShuttingDown(true);
      try {
        requireNoBlockers();
        CurrentResource.change(() -> CurrentResource.installOnly(new Object[0]));
        NativeLibrary.stopWatchingForExit();
        closeAll(all);
      } finally {
        CurrentResource.setShuttingDown(false);
      }
    });
  }

  private static void closeAll(Iterator<CurrentResource> rest) {
    if (rest.hasNext()) {
      try {
        rest.next().resource.close();
      } finally {
        closeAll(rest);
      }
    }
  }

  /** In this order, because an allocation stops being in flight by becoming a blocker. */
  private static boolean isBlocked() {
    return ThreadStates.anyAllocationInFlight() || !MemoryCleaner.shutdownBlockers().isEmpty()
        || nativeBlocks() != null;
  }

  private static String nativeBlocks() {
    return NativeLibrary.isStarted() ? BlockSource.describeNativeClients() : null;
  }

  private static void requireNoBlockers() {
    boolean inFlight = ThreadStates.anyAllocationInFlight();
    BlockCleaner.freeOrphans();
    List<MemoryCleaner.Cleaner> blockers = MemoryCleaner.shutdownBlockers();
    String nativeBlocks = nativeBlocks();
    String refusal = "Could not shut down RMM: there are outstanding allocations";
    if (!blockers.isEmpty()) {
      throw new RmmException(refusal + describe(blockers, nativeBlocks));
    } else if (nativeBlocks != null) {
      throw new RmmException(refusal + "; " + nativeBlocks);
    } else if (inFlight) {
      throw new RmmException(refusal + " that have not returned");
    }
  }

  private static void awaitBlockers(long gcIntervalNanos, long maxWaitNanos) {
    long start = System.nanoTime();
    long lastGc = start;
    for (boolean first = true; isBlocked(); first = false) {
      long now = System.nanoTime();
      if (!first && now - start >= maxWaitNanos) {
        return;
      }
      if (first || now - lastGc >= gcIntervalNanos) {
        System.gc();
        lastGc = now;
      }
      try {
        TimeUnit.MILLISECONDS.sleep(POLL_MILLIS);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        return;
      }
    }
  }

  private static String describe(List<MemoryCleaner.Cleaner> blockers, String nativeBlocks) {
    long bytes = blockers.stream().mapToLong(MemoryCleaner.Cleaner::deviceBytes).sum();
    MemoryCleaner.Cleaner largest = Collections.max(blockers, Comparator.comparingLong(it -> it.deviceBytes()));
    largest.logRefCountDebug("The largest buffer that blocks shutdown");
    return ". " + blockers.size() + " device buffer(s) of " + bytes + " bytes in all are open; the largest is a "
        + largest + " (ID: " + largest.id + ")" + (nativeBlocks == null ? "" : ". Also, " + nativeBlocks)
        + (largest instanceof OnceCleaner ? ((OnceCleaner) largest).describeCallSite() : "");
  }
}
