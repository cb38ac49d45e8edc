package rmmrs.spill;

/**
 * A retry block gave up. The message has the pool's explanation and, unless an enclosing block is going to try again,
 * who holds the memory. The allocator's {@link OutOfMemoryError} is attached as suppressed and not as the cause,
 * because Spark ends an executor that it finds one in.
 */
public final class DeviceMemoryExhaustedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  final transient Refusal refusal;
  final transient Budget refusedBy;
  private final String explanation;
  private final transient MemoryTask task;

  DeviceMemoryExhaustedException(
      String message, Throwable lastFailure, MemoryTask task, Refusal refusal, Budget refusedBy) {
    super(message);
    explanation = explanationIn(lastFailure);
    this.task = task;
    this.refusal = refusal;
    this.refusedBy = refusedBy;
    addSuppressed(lastFailure);
  }

  /** Returns what the allocator said about the failure that is, or that caused, {@code thrown}; else null. */
  static String explanationIn(Throwable thrown) {
    Throwable cause = shortageIn(thrown);
    return cause instanceof DeviceMemoryExhaustedException ? ((DeviceMemoryExhaustedException) cause).explanation
        : cause == null ? null : String.valueOf(cause.getMessage());
  }

  /** Returns that of a block of this task, on whichever of its threads, that caused {@code thrown}; else null. */
  static DeviceMemoryExhaustedException ofTaskIn(Throwable thrown, MemoryTask task) {
    Throwable cause = shortageIn(thrown);
    return cause instanceof DeviceMemoryExhaustedException && ((DeviceMemoryExhaustedException) cause).task == task
        ? (DeviceMemoryExhaustedException) cause : null;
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
