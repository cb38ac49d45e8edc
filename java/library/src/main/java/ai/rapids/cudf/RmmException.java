package ai.rapids.cudf;

/** A call that does not suit the present state of {@link Rmm} or of a resource. It has changed nothing. */
public class RmmException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  RmmException(String message) {
    super(message);
  }
}
