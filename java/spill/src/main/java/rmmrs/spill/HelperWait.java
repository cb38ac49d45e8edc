package rmmrs.spill;

/** What a thread that waits for its task's other threads knows about them. */
final class HelperWait {
  enum Phase {
    /** The helper has yet to start, or the thread did not say which it waits for. */
    UNKNOWN,
    IN_TASK,
    DONE,
  }

  volatile Phase phase = Phase.UNKNOWN;

  /** Whether the thread still waits. {@code hasLasted} is whether it would have woken up by now. */
  boolean isOn(boolean hasLasted) {
    Phase now = phase;
    return now == Phase.IN_TASK || now == Phase.UNKNOWN && hasLasted;
  }
}
