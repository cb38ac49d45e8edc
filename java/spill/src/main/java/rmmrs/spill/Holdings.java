package rmmrs.spill;

import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;

/** What the threads of one task have in common for the {@link Arbiter}, under whose lock the plain fields are. */
final class Holdings {
  /** Lower is older. */
  final long age;
  final AtomicLong pinnedBytes = new AtomicLong();
  /** The part of its allocations that others can spill at any time. */
  final AtomicLong spillableBytes = new AtomicLong();
  private final LongSupplier allocatedBytes;

  int threads;
  int stoppedThreads;
  int attempts;
  long completions;
  /** The number of the thread that joined last. */
  long lastJoined;
  /** When one of its threads last began to need memory that it could not get. */
  long waitingSince;
  private long seenBytes;
  private long lastChange = System.nanoTime();

  Holdings(long age, LongSupplier allocatedBytes) {
    this.age = age;
    this.allocatedBytes = allocatedBytes;
  }

  /** What only the task itself can give up. A buffer that it allocated and pinned counts twice, which does no harm. */
  long bytes() {
    return allocatedBytes.getAsLong() - spillableBytes.get() + pinnedBytes.get();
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
}
