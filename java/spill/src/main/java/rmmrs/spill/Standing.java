package rmmrs.spill;

import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.BooleanSupplier;

/** What the threads of one task have in common for the {@link Arbiter}, under whose lock the plain fields are. */
final class Standing implements Comparable<Standing> {
  private static final long NANOS_BETWEEN_LOOKS = 2_000_000;

  final Holdings held;
  /** Lower is older. */
  final long age;
  int priority;

  final Set<Contender> threads = new LinkedHashSet<>();
  Contender opener;
  int stoppedThreads;
  int attempts;
  long completions;
  /** When one of its threads last ran short, completed its work or left. */
  long lastEvent = System.nanoTime();
  /** The {@link Claim#since} of the claim that it last went ahead of, and what it was allowed to hold then. */
  long passedClaim;
  long bytesAtPassing;
  /** Lets a pass over all threads count each task once. */
  long lastVisit;
  private long seenBytes;
  private long lastChange = lastEvent;

  /** Tells whether the opener is waiting for the other threads. Null unless a framework can tell. */
  volatile BooleanSupplier isOpenerWaiting;
  volatile boolean isOpenerSeenWaiting;
  private volatile long lastLook = lastEvent - NANOS_BETWEEN_LOOKS;

  Standing(long age, Holdings held) {
    this.age = age;
    this.held = held;
  }

  /** The higher priority first, and then the older. */
  @Override
  public int compareTo(Standing other) {
    return priority != other.priority ? Integer.compare(other.priority, priority) : Long.compare(age, other.age);
  }

  /** Plain buffers come and go without a word, so looking is the only way to see that the task is alive. */
  long lastChange(long now) {
    long bytes = held.bytes();
    lastChange = bytes == seenBytes ? lastChange : now;
    seenBytes = bytes;
    return lastChange;
  }

  /** What a thread did before it stopped says nothing about the task's other threads. */
  void overlookChanges() {
    seenBytes = held.bytes();
  }

  /** For a stopped thread, without the arbiter's lock, since this runs a user's code. */
  void lookAtOpener(Contender self) {
    BooleanSupplier question = isOpenerWaiting;
    if (question != null && self != opener && System.nanoTime() - lastLook >= NANOS_BETWEEN_LOOKS) {
      isOpenerSeenWaiting = question.getAsBoolean();
      lastLook = System.nanoTime();
    }
  }
}
