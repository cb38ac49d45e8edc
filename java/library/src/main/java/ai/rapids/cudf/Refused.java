package ai.rapids.cudf;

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
}
