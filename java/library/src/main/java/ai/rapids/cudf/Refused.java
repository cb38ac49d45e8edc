package ai.rapids.cudf;

import java.util.Collections;
import rmmrs.internal.holders.FailureReport;
import rmmrs.internal.spill.SpillSupport;

/** The allocator's own out-of-memory error, as boundary.rs throws it. What a callback throws is never one. */
final class Refused extends OutOfMemoryError {
  private static final long serialVersionUID = 1L;

  Refused(String message) {
    super(message);
  }

  /** It never reaches a user. */
  @Override
  public Throwable fillInStackTrace() {
    return this;
  }

  /** Returns the error for the caller, which names the holders unless something is going to try again. */
  OutOfMemoryError toError(BlockSource source, long size, ThreadState thread) {
    boolean isFinal = thread.allocatorCallbacks == 0 && !SpillSupport.willBeRetried.getAsBoolean();
    return new OutOfMemoryError(
        isFinal ? FailureReport.explain(getMessage(), size, source, Collections.emptyList()) : getMessage());
  }
}
