package rmmrs.spill;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** One thread of a task as the {@link Arbiter} sees it, and under whose lock its plain fields are. */
final class Contender implements Comparable<Contender> {
  enum State {
    RUNNING,
    /** Inside a failed allocation, with all that its attempt holds. */
    WAITING,
    /** Before an attempt. */
    PARKED,
    /** Its work fails alone and cannot be split, so only other threads can help. */
    DEPENDENT,
    LEFT,
  }

  /** How long a thread may be silent beside a stopped thread of its task before it is taken to wait for that one. */
  private static final long GRACE = TimeUnit.MILLISECONDS.toNanos(500);
  private static final long LONGEST_GRACE = TimeUnit.SECONDS.toNanos(5);

  final Holdings task;
  /** Null for the contender that stands for all threads without a task. */
  final Thread thread;
  long number;

  State state = State.LEFT;
  /** Attempts under way; more than one if retry blocks are nested. */
  int attempts;
  /** The number of the next thread to join any task, when its outermost attempt began. */
  long joinsBeforeAttempt;
  long completions;
  /** How often its present work was tried again only because its task's other threads had completed theirs. */
  int retriesForOwnTask;
  /** Its work has met a shortage and is not done yet. Younger tasks start no attempt meanwhile. */
  boolean shortOfMemory;
  long othersHeldAtFailure;
  long ownHeldBeforeFailure;
  /** The arbiter's epoch when it last went to try its allocation again. */
  long triedAt = -1;
  /** The epoch in which it has tried once more after seeing everyone stuck. */
  long confirmedAt = -1;
  /** Whether its allocation is the oldest that waits, and since when. */
  boolean isFirst;
  long firstSince;
  /** It does not try again before this, because an older waiter is doing so. */
  long turnAt;

  private volatile long lastActivity = System.nanoTime();
  // Each of these equals the time of its last activity for as long as the presumption holds.
  private long presumedBlockedAt = lastActivity - 1;
  private long presumedIdleAt = lastActivity - 1;
  private long lastSeenRunnable = lastActivity;

  Contender(Holdings task, Thread thread) {
    this.task = task;
    this.thread = thread;
  }

  /** Oldest first. */
  @Override
  public int compareTo(Contender other) {
    return task == other.task ? Long.compare(number, other.number) : Long.compare(task.age, other.task.age);
  }

  void noteActivity() {
    lastActivity = System.nanoTime();
  }

  void wake() {
    LockSupport.unpark(thread);
  }

  boolean mayHoldMemory() {
    return (attempts > 0 || task.bytes() > 0) && (thread == null || thread.isAlive());
  }

  /**
   * Whether it has been silent for the whole limit during a shortage, so that nobody waits for it again until it is
   * active. Threads without a task could go on for ever, so being active does not buy them time.
   */
  boolean isPresumedBlocked(long now, long shortageSince, long limit) {
    long last = thread == null ? lastActivity : lastSignOfLife(now);
    if (now - (thread == null ? shortageSince : later(last, shortageSince)) >= limit) {
      presumedBlockedAt = last;
    }
    return presumedBlockedAt == last;
  }

  /** Whether it may be waiting for a stopped thread of its task. A wrong yes costs a rollback or a split. */
  boolean mayWaitForOwnTask(long now) {
    if (task.stoppedThreads == 0) {
      return false;
    }
    long last = lastSignOfLife(now);
    if (now - later(last, task.waitingSince) >= GRACE) {
      presumedIdleAt = last;
    }
    return presumedIdleAt == last || isWaitingForAThread();
  }

  /** The same with more evidence, for where a wrong yes fails the work. It may be waiting for something else. */
  boolean waitsForOwnTask(long now, long limit) {
    if (task.stoppedThreads == 0 || !isWaitingForAThread()) {
      lastSeenRunnable = now;
      return false;
    }
    boolean hasStartedAHelper = attempts > 0 && task.lastJoined >= joinsBeforeAttempt;
    // Inside an attempt, it will probably take the helper's failure for its own, and roll back.
    long grace = attempts > 0 ? GRACE : Math.max(GRACE, Math.min(limit / 10, LONGEST_GRACE));
    return hasStartedAHelper || task.bytes() == 0
        || now - later(later(lastSignOfLife(now), lastSeenRunnable), task.waitingSince) >= grace;
  }

  /** A timed wait on a queue or a future has a blocker, and a sleep has none. */
  private boolean isWaitingForAThread() {
    Thread.State now = thread.getState();
    return now == Thread.State.WAITING || now == Thread.State.TIMED_WAITING && LockSupport.getBlocker(thread) != null;
  }

  private long lastSignOfLife(long now) {
    return later(lastActivity, task.lastChange(now));
  }

  static long later(long time, long other) {
    return time - other > 0 ? time : other;
  }
}
