package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** One wait with a limit. All sleeping goes through here, so that it ends on an interrupt or a cancellation. */
final class Deadline {
  /** How soon a task notices that it was cancelled. */
  private static final long LONGEST_SLEEP = TimeUnit.MILLISECONDS.toNanos(50);
  private static final long LONGEST_EVENT_POLL = TimeUnit.MILLISECONDS.toNanos(1);
  /** Linux's timer slack, which is a quarter of the time that 4 MiB take to the host and back. */
  private static final long SHORTEST_SLEEP = TimeUnit.MICROSECONDS.toNanos(50);

  private final long start = System.nanoTime();
  private long limit;

  Deadline(long limitNanos) {
    limit = limitNanos;
  }

  /** Leaves out time that was spent working. */
  void extend(long nanos) {
    limit += nanos;
  }

  boolean hasPassed() {
    return elapsed() >= limit;
  }

  /** Sleeps until the thread is unparked, or for a short while. */
  void sleep() {
    sleep(Math.min(LONGEST_SLEEP, limit - elapsed()));
  }

  /** Like {@link #sleep()}, for a wait whose end is an error. */
  void sleepOrFail(String awaited) {
    requireTime(awaited);
    sleep();
  }

  static void sleep(long nanos) {
    requireWanted();
    TaskThread self = TaskThread.lastKnown();
    LockSupport.parkNanos(self == null ? nanos : Math.min(nanos, self.task.nanosLeft()));
    requireWanted();
  }

  /** Polls, since the driver's own wait has no limit and cannot be interrupted. */
  void await(Cuda.Event event) {
    while (!event.hasCompleted()) {
      requireWanted();
      requireTime("the work that is queued on a buffer's stream");
      long waited = elapsed();
      if (waited > SHORTEST_SLEEP) {
        LockSupport.parkNanos(Math.min(waited / 8, LONGEST_EVENT_POLL));
      }
    }
  }

  static void requireWanted() {
    if (Thread.currentThread().isInterrupted()) {
      throw new CancellationException("Interrupted while waiting for device memory");
    }
    TaskThread self = TaskThread.lastKnown();
    if (self == null) {
      return;
    }
    self.task.requireInTime();
    if (self.task.isCancelledByFramework()) {
      throw new CancellationException(self.task + " was cancelled while waiting for device memory");
    }
    requireTaskOf(self);
  }

  static void requireTaskOf(TaskThread self) {
    if (self.blocks > 0 && self.task.hasEnded()) {
      throw new CancellationException(self.task + " ended while this thread was waiting for device memory");
    }
  }

  private void requireTime(String awaited) {
    if (hasPassed()) {
      throw new SpillException(
          "Waited the limit of " + TimeUnit.NANOSECONDS.toMillis(limit) + " ms for " + awaited, null);
    }
  }

  private long elapsed() {
    return System.nanoTime() - start;
  }
}
