package rmmrs.spill;

/**
 * A retry block gave up. The message ends with the pool's explanation. The allocator's {@link OutOfMemoryError} is
 * attached as suppressed and not as the cause, because Spark ends an executor that it finds one in.
 */
public final class DeviceMemoryExhaustedException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  private final String explanation;

  DeviceMemoryExhaustedException(String reason, String explanation, Throwable lastFailure) {
    super(reason + ". " + explanation);
    this.explanation = explanation;
    addSuppressed(lastFailure);
  }

  /** Returns what the allocator said about the failure that is, or that caused, {@code thrown}; else null. */
  static String explanationIn(Throwable thrown) {
    int deepest = 16;
    for (Throwable cause = thrown; cause != null && deepest-- > 0; cause = cause.getCause()) {
      if (cause instanceof DeviceMemoryExhaustedException) {
        return ((DeviceMemoryExhaustedException) cause).explanation;
      } else if (cause instanceof OutOfMemoryError) {
        return String.valueOf(cause.getMessage());
      }
    }
    return null;
  }
}
