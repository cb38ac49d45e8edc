package rmmrs.spill;

/** A buffer could not be moved: a disk is full, a file is damaged, or a wait ran out. The buffer is where it was. */
public final class SpillException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  SpillException(String message, Throwable cause) {
    super(message, cause);
  }
}
