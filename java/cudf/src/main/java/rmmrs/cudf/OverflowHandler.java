package rmmrs.cudf;

import ai.rapids.cudf.RmmEventHandler;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.LoggerFactory;
import rmmrs.internal.Values;

/** Stands in for a program's event handler, and lets a request overflow once that has given up on it. */
final class OverflowHandler implements RmmEventHandler {
  private static final long REFUSAL_INTERVAL_NANOS = TimeUnit.SECONDS.toNanos(10);
  /** When a refusal may next be logged. */
  private static final AtomicLong NEXT_REPORT = new AtomicLong(System.nanoTime());

  /** Null unless the program has them. */
  static volatile Retries retries;

  private final RmmEventHandler handler;
  private final ThreadLocal<Failure> failures = ThreadLocal.withInitial(Failure::new);

  /** A framework above the handler that may get past a failure by other means. */
  interface Retries {
    /** Tells whether the calling thread's failure is left to it for now. */
    boolean goFirst();

    /** Is told true when a request may overflow, and then false if it could not. */
    void noteOutcome(boolean hasOverflowed);
  }

  private static final class Failure {
    /** Above 0 while the program's handler runs, which may allocate in order to spill. */
    int depth;
    /** The count that the next call has, if it is about a request that could not overflow either. */
    int countIfRefused;
  }

  OverflowHandler(RmmEventHandler handler) {
    this.handler = handler;
  }

  @Override
  public boolean onAllocFailure(long size, int retryCount) {
    Failure failure = failures.get();
    Retries above = retries;
    if (retryCount > 0 && retryCount == failure.countIfRefused) {
      // A limiter may have refused the request before it reached the pool.
      Seam.setGivenUp(false);
      if (above != null) {
        above.noteOutcome(false);
        report(size);
      }
      return false;
    }
    boolean isWorthRetrying;
    failure.depth++;
    try {
      isWorthRetrying = handler.onAllocFailure(size, retryCount);
    } finally {
      failure.depth--;
      failure.countIfRefused = 0;
    }
    if (isWorthRetrying || above != null && failure.depth == 0 && above.goFirst()) {
      return isWorthRetrying;
    } else if (above != null) {
      above.noteOutcome(true);
    }
    failure.countIfRefused = retryCount + 1;
    Seam.setGivenUp(true);
    return true;
  }

  /** A framework throws errors of its own in place of the pool's, which has these figures. */
  private static void report(long size) {
    long next = NEXT_REPORT.get();
    if (System.nanoTime() - next >= 0 && NEXT_REPORT.compareAndSet(next, System.nanoTime() + REFUSAL_INTERVAL_NANOS)) {
      LoggerFactory.getLogger(CudfPool.class).warn("A request for {} could not overflow either, so its task must "
          + "retry, split or fail. The pool said: {}", Values.formatSize(size), Seam.lastRefusal());
    }
  }

  @Override
  public long[] getAllocThresholds() {
    return handler.getAllocThresholds();
  }

  @Override
  public long[] getDeallocThresholds() {
    return handler.getDeallocThresholds();
  }

  @Override
  public void onAllocThreshold(long total) {
    handler.onAllocThreshold(total);
  }

  @Override
  public void onDeallocThreshold(long total) {
    handler.onDeallocThreshold(total);
  }

  @Override
  public void onAllocated(long size) {
    handler.onAllocated(size);
  }

  @Override
  public void onDeallocated(long size) {
    handler.onDeallocated(size);
  }
}
