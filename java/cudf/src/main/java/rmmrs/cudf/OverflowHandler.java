package rmmrs.cudf;

import ai.rapids.cudf.RmmEventHandler;

/** Stands in for a program's event handler, and lets a request overflow once that has given up on it. */
final class OverflowHandler implements RmmEventHandler {
  /** Null unless the program has them. */
  static volatile Retries retries;

  private final RmmEventHandler handler;
  private final ThreadLocal<Failure> failures = ThreadLocal.withInitial(Failure::new);

  /** A framework above the handler that may get past a failure by other means. */
  interface Retries {
    /** Tells whether the calling thread's failure is left to it for now. */
    boolean goFirst(long size);

    /** Follows {@link #goFirst} if the request then could not overflow either. */
    void noteRefusal();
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
    // It cannot answer the failure of a request that the handler makes.
    Retries above = failure.depth == 0 ? retries : null;
    if (retryCount > 0 && retryCount == failure.countIfRefused) {
      // A limiter may have refused the request before it reached the pool.
      Seam.setGivenUp(false);
      if (above != null) {
        above.noteRefusal();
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
    if (isWorthRetrying || above != null && above.goFirst(size)) {
      return isWorthRetrying;
    }
    failure.countIfRefused = retryCount + 1;
    Seam.setGivenUp(true);
    return true;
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
