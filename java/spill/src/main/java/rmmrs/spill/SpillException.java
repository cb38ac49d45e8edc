package rmmrs.spill;

/** A buffer could not be moved: a disk is full, a file is damaged, or a wait ran out. The buffer is where it was. */
public final class SpillException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  /** Whether it is the disk that has refused, so that a buffer which needs no write could still leave. */
  boolean isFailedWrite;

  SpillException(String message, Throwable cause) {
    super(message, cause);
  }
}
