package rmmrs.spill;

import java.util.concurrent.CancellationException;

/** A task's {@link MemoryTask#setDeadline deadline} has passed while it waited, or before it began an attempt. */
public final class DeadlineExceededException extends CancellationException {
  private static final long serialVersionUID = 1L;

  DeadlineExceededException(String message) {
    super(message);
  }
}
