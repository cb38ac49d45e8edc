package rmmrs.spill;

import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;

/** What the threads of one task have in common for the {@link Arbiter}, under whose lock the plain fields are. */
final class Holdings implements Comparable<Holdings> {
  private static final long NANOS_BETWEEN_LOOKS = 2_000_000;

  /** Lower is older. */
  final long age;
  int priority;
  /** Its pins of buffers that others have allocated. */
  final AtomicLong pinnedBytes = new AtomicLong();
  /** The part of those that was pinned already. */
  final AtomicLong sharedPinBytes = new AtomicLong();
  /** The part of its allocations that others can spill at any time. */
  final AtomicLong spillableBytes = new AtomicLong();
  private final LongSupplier allocatedBytes;
  /** Those that it has had memory of. Null stands for all. */
  private volatile List<Budget> budgets;

  final Set<Contender> threads = new LinkedHashSet<>();
  Contender opener;
  int stoppedThreads;
  int attempts;
  long completions;
  /** When one of its threads last ran short, completed its work or left. */
  long lastEvent;
  /** The {@link Claim#since} of the claim that it last went ahead of, and what it was allowed to hold then. */
  long passedClaim;
  long bytesAtPassing;
  /** Lets a pass over all threads count each task once. */
  long lastVisit;
  private long seenBytes;
  private long lastChange = System.nanoTime();

  /** Tells whether the opener is waiting for the other threads. Null unless a framework can tell. */
  volatile BooleanSupplier isOpenerWaiting;
  volatile boolean isOpenerSeenWaiting;
  private volatile long lastLook = lastChange - NANOS_BETWEEN_LOOKS;

  /** With a null {@code pool}, it may have memory of any budget. */
  Holdings(long age, LongSupplier allocatedBytes, Budget pool) {
    this.age = age;
    this.allocatedBytes = allocatedBytes;
    budgets = pool == null ? null : Collections.singletonList(pool);
    lastEvent = lastChange;
  }

  /** The higher priority first, and then the older. */
  @Override
  public int compareTo(Holdings other) {
    return priority != other.priority ? Integer.compare(other.priority, priority) : Long.compare(age, other.age);
  }

  /** What only the task itself can give up. */
  long bytes() {
    return allocatedBytes.getAsLong() - spillableBytes.get() + pinnedBytes.get();
  }

  /** What its end would make available. */
  long exclusiveBytes() {
    return bytes() - sharedPinBytes.get();
  }

  boolean uses(Budget budget) {
    List<Budget> known = budgets;
    return known == null || known.contains(budget);
  }

  void use(Budget[] used) {
    for (int index = 1; index < used.length; index++) {
      use(used[index]);
    }
  }

  void use(Budget budget) {
    if (!uses(budget)) {
      synchronized (this) {
        List<Budget> more = new ArrayList<>(budgets);
        more.add(budget);
        budgets = more;
      }
    }
  }

  /** For a real task. */
  List<Budget> budgets() {
    return budgets;
  }

  /** Plain buffers come and go without a word, so looking is the only way to see that the task is alive. */
  long lastChange(long now) {
    long bytes = bytes();
    lastChange = bytes == seenBytes ? lastChange : now;
    seenBytes = bytes;
    return lastChange;
  }

  /** What a thread did before it stopped says nothing about the task's other threads. */
  void overlookChanges() {
    seenBytes = bytes();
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
