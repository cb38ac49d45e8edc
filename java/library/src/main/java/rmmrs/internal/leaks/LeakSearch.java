package rmmrs.internal.leaks;

import java.lang.ref.WeakReference;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import rmmrs.internal.Values;

/**
 * Collects garbage before one request's failure becomes final. Device memory puts no pressure on the Java heap, so
 * buffers that a program has dropped without closing them can fill a pool before the collector has a reason to run.
 */
public final class LeakSearch {
  /** Of all leaked device buffers that have been freed. */
  public static final AtomicLong FREED_BYTES = new AtomicLong();
  /** Searches that find too little get one part in this many of the time, once a first few have run. */
  private static final int PARTS = 100;
  private static final long BURST = TimeUnit.MILLISECONDS.toNanos(50) * PARTS;
  /** Other threads may take what was freed, and leak it again. */
  private static final int MOST_ROUNDS = 8;

  // Guarded by the class.
  private static long paidAt = System.nanoTime();
  private static long searchedAt = paidAt;

  private final LeakDaemon daemon;
  private final long startedAt = System.nanoTime();
  private final long freedAtFirst;
  private long freedAtLastTry;
  private int rounds;
  private String caveat = "";

  /** {@code freedBytes} is what {@link #FREED_BYTES} was before the request's first try. */
  public LeakSearch(LeakDaemon daemon, long freedBytes) {
    this.daemon = daemon;
    freedAtFirst = freedBytes;
    freedAtLastTry = freedBytes;
  }

  /** Returns whether leaks have been freed since the last try, by this call or otherwise, so that another may work. */
  public boolean findsRoom(long size) {
    if (rounds++ == MOST_ROUNDS) {
      return false;
    }
    synchronized (LeakSearch.class) {
      if (FREED_BYTES.get() == freedAtLastTry) {
        caveat = collect(size);
      }
    }
    long before = freedAtLastTry;
    freedAtLastTry = FREED_BYTES.get();
    return freedAtLastTry != before;
  }

  /** For the end of the error's first line. */
  public String remark() {
    long freed = freedAtLastTry - freedAtFirst;
    return freed == 0 ? caveat : "; leaked buffers held " + Values.formatSize(freed) + ", which has been freed";
  }

  /** Returns why there may still be leaks, or nothing. */
  private String collect(long size) {
    long start = System.nanoTime();
    if (paidAt - start > BURST) {
      return "; any buffers that were leaked in the last " + TimeUnit.NANOSECONDS.toMillis(start - searchedAt)
          + " ms still count as live";
    } else if (searchedAt - startedAt > 0 && freedAtLastTry - freedAtFirst < size) {
      // A search since this request's failure has found what there is.
      return "";
    }
    WeakReference<Object> witness = new WeakReference<>(new Object());
    System.gc();
    if (witness.get() != null) {
      return "; any leaked buffers still count as live, since the JVM ignores System.gc()";
    }
    daemon.awaitCleaning(FREED_BYTES::get);
    searchedAt = System.nanoTime();
    if (FREED_BYTES.get() - freedAtLastTry < size) {
      paidAt = searchedAt + Math.max(0, paidAt - searchedAt) + PARTS * (searchedAt - start);
    }
    return "";
  }
}
