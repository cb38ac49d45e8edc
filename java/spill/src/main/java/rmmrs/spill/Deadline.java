package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** One wait. All waiting goes through here, so that each has a limit and ends on an interrupt or a cancellation. */
final class Deadline {
  /** How soon a task notices that it was cancelled. */
  private static final long LONGEST_SLEEP = TimeUnit.MILLISECONDS.toNanos(50);
  private static final long LONGEST_EVENT_POLL = TimeUnit.MILLISECONDS.toNanos(1);
  /** Linux's timer slack, which is a quarter of the time that 4 MiB take to the host and back. */
  private static final long SHORTEST_SLEEP = TimeUnit.MICROSECONDS.toNanos(50);

  final long start = System.nanoTime();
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

  /** Sleeps on a monitor that the caller holds, perhaps for less than {@code nanos}. */
  void sleepOn(Object monitor, long nanos) {
    requireWanted();
    try {
      TimeUnit.NANOSECONDS.timedWait(monitor, Math.min(Math.min(nanos, LONGEST_SLEEP), limit - elapsed()));
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
    requireWanted();
  }

  /** Like {@link #sleepOn}, for a wait whose end is an error. */
  void sleepOrFail(Object monitor, String awaited) {
    requireTime(awaited);
    sleepOn(monitor, Long.MAX_VALUE);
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
    MemoryTask task = MemoryTask.currentOrNull();
    if (task != null && task.isCancelled()) {
      throw new CancellationException(task + " was cancelled while waiting for device memory");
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
