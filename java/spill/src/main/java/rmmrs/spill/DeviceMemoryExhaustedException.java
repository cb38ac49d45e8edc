package rmmrs.spill;

/**
 * A retry block gave up. The message has the pool's explanation and, unless an enclosing block is going to try again,
 * who holds the memory. The allocator's {@link OutOfMemoryError} is attached as suppressed and not as the cause,
 * because Spark ends an executor that it finds one in.
 */
public final class DeviceMemoryExhaustedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final String explanation;
  private final transient MemoryTask task;
  private final transient Refusal refusal;

  DeviceMemoryExhaustedException(String message, Throwable lastFailure, MemoryTask task, Refusal refusal) {
    super(message);
    explanation = explanationIn(lastFailure);
    this.task = task;
    this.refusal = refusal;
    addSuppressed(lastFailure);
  }

  /** Returns what the allocator said about the failure that is, or that caused, {@code thrown}; else null. */
  static String explanationIn(Throwable thrown) {
    Throwable cause = shortageIn(thrown);
    return cause instanceof DeviceMemoryExhaustedException ? ((DeviceMemoryExhaustedException) cause).explanation
        : cause == null ? null : String.valueOf(cause.getMessage());
  }

  /** Returns why a block of this task, on whichever of its threads, gave up and caused {@code thrown}; else null. */
  static Refusal refusalIn(Throwable thrown, MemoryTask task) {
    Throwable cause = shortageIn(thrown);
    return cause instanceof DeviceMemoryExhaustedException && ((DeviceMemoryExhaustedException) cause).task == task
        ? ((DeviceMemoryExhaustedException) cause).refusal : null;
  }

  private static Throwable shortageIn(Throwable thrown) {
    int deepest = 16;
    for (Throwable cause = thrown; cause != null && deepest-- > 0; cause = cause.getCause()) {
      if (cause instanceof DeviceMemoryExhaustedException || cause instanceof OutOfMemoryError) {
        return cause;
      }
    }
    return null;
  }
}
