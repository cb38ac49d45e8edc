package ai.rapids.cudf;

import java.lang.ref.WeakReference;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import rmmrs.internal.Values;

/**
 * Collects garbage before a failure becomes final. Device memory puts no pressure on the Java heap, so buffers that a
 * program has dropped without closing them can fill a pool long before the collector has a reason to run.
 */
final class LeakSearch {
  /** Searches that find nothing get one part in this many of the time, once a first few have run. */
  private static final int PARTS = 100;
  private static final long BURST = TimeUnit.MILLISECONDS.toNanos(50) * PARTS;
  /** Of all leaked device buffers that have been freed. */
  static final AtomicLong FREED_BYTES = new AtomicLong();

  // Guarded by the class.
  private static long paidAt = System.nanoTime();
  private static long searchedAt;

  final boolean hasFreedMemory;
  /** For the end of the error's first line. */
  final String remark;

  private LeakSearch(boolean hasFreedMemory, String remark) {
    this.hasFreedMemory = hasFreedMemory;
    this.remark = remark;
  }

  static LeakSearch run() {
    long before = FREED_BYTES.get();
    String caveat = collect();
    long freed = FREED_BYTES.get() - before;
    return new LeakSearch(freed > 0, freed == 0 ? caveat
        : "; leaked buffers held " + Values.formatSize(freed) + ", and a garbage collection has now freed them");
  }

  /** Returns why there may still be leaks, or nothing. */
  private static synchronized String collect() {
    long start = System.nanoTime();
    if (paidAt - start > BURST) {
      return "; any buffers that were leaked in the last " + TimeUnit.NANOSECONDS.toMillis(start - searchedAt)
          + " ms still count as live";
    }
    long before = FREED_BYTES.get();
    WeakReference<Object> witness = new WeakReference<>(new Object());
    System.gc();
    if (witness.get() != null) {
      return "; any leaked buffers still count as live, since the JVM ignores System.gc()";
    }
    MemoryCleaner.Daemon.INSTANCE.awaitCleaning(FREED_BYTES::get);
    searchedAt = System.nanoTime();
    if (FREED_BYTES.get() == before) {
      paidAt = searchedAt + Math.max(0, paidAt - searchedAt) + PARTS * (searchedAt - start);
    }
    return "";
  }
}
