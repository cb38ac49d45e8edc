package rmmrs.spill;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Objects;

/** The failures that a test has asked for, in their order. */
final class Injections {
  private final Deque<Injection> queue = new ArrayDeque<>();
  private volatile int pending;

  private static final class Injection {
    final Refusal refusal;
    int allocationsToSkip;

    Injection(Refusal refusal, int allocationsToSkip) {
      this.refusal = refusal;
      this.allocationsToSkip = allocationsToSkip;
    }
  }

  synchronized void add(MemoryTask.Injected outcome, int allocationsToSkip) {
    if (allocationsToSkip < 0) {
      throw new IllegalArgumentException("allocationsToSkip must not be negative, but is " + allocationsToSkip);
    }
    boolean split = Objects.requireNonNull(outcome, "outcome") == MemoryTask.Injected.SPLIT;
    queue.add(new Injection(split ? Refusal.TOO_LARGE : Refusal.YIELD, allocationsToSkip));
    pending = queue.size();
  }

  int pending() {
    return pending;
  }

  /** Counts an allocation, and returns how it fails; or null. */
  Refusal next() {
    if (pending == 0) {
      return null;
    }
    synchronized (this) {
      Refusal refusal = !queue.isEmpty() && queue.peek().allocationsToSkip-- == 0 ? queue.remove().refusal : null;
      pending = queue.size();
      return refusal;
    }
  }
}
