package ai.rapids.cudf;

/** A failure of the allocator other than running out of memory. */
public class CudfException extends RuntimeException {
  static final String NO_NATIVE_STACK = "No native stacktrace is available.";
  private static final long serialVersionUID = 1L;

  CudfException(String message) {
    super(message);
  }

  CudfException(String message, Throwable cause) {
    super(message, cause);
  }

  /** Returns a note that there is none: the message names the native call that failed. */
  public String getNativeStacktrace() {
    return NO_NATIVE_STACK;
  }
}
