package ai.rapids.cudf;

/** For calls of method handles, which declare {@code Throwable} though their targets throw nothing checked. */
final class Unchecked {
  private Unchecked() {}

  static RuntimeException rethrow(Throwable thrown) {
    if (thrown instanceof Error) {
      throw (Error) thrown;
    }
    throw thrown instanceof RuntimeException ? (RuntimeException) thrown : new IllegalStateException(thrown);
  }
}
