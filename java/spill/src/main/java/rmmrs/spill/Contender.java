package rmmrs.spill;

import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;

/** One thread of a task as the {@link Arbiter} sees it, and under whose lock its plain fields are. */
final class Contender implements Comparable<Contender> {
  enum State {
    RUNNING,
    /** Inside a failed allocation, with all that its attempt holds. */
    WAITING,
    /** Behind another's claim, before an attempt, an allocation or a pin. */
    PARKED,
    /** Its work fails alone and cannot be split, so only other threads can help. */
    DEPENDENT,
    LEFT,
  }

  /** A thread may already have been told what it waits for. It gets this long to wake up. */
  private static final long MOMENT = TimeUnit.MILLISECONDS.toNanos(10);
  /** How long a thread may be silent beside a stopped thread of its task before it is taken to wait for that one. */
  private static final long GRACE = TimeUnit.MILLISECONDS.toNanos(500);
  private static final long LONGEST_GRACE = TimeUnit.SECONDS.toNanos(5);

  final Standing task;
  /** Null for the contender that stands for all threads without a task. */
  final Thread thread;
  final Claim claim = new Claim();
  long number;

  State state = State.LEFT;
  /** Attempts under way; more than one if retry blocks are nested. */
  int attempts;
  /** The arbiter's clock when its outermost attempt began to take memory, or else when it joined. */
  long since;
  /** Whether that attempt has gone ahead of a claim. */
  boolean hasPassed;
  long completions;
  /** How often its present work was tried again only because other threads had completed theirs. */
  int retriesAfterCompletions;
  /** The answer to its wait. */
  Refusal refusal;

  /** What it has said that it waits for, or null. */
  volatile HelperWait awaited;

  // The thread writes these without the lock, and fences would add a third to the cost of an allocation. It takes the
  // lock before it stops or makes a claim, and a budget's own counter publishes them with a charge.
  boolean isAllocating;
  /** Whether its innermost attempt has had a buffer or a pin. */
  boolean hasTaken;
  /** Of the allocation or pin that it is making in Java. */
  long requestBytes;
  Budget[] requestBudgets = Budget.NONE;
  /** The tenant's budget while that has been charged for the request, or null. */
  Budget charged;

  private volatile long lastActivity = System.nanoTime();
  // Each of these equals the time of its last activity for as long as the presumption holds.
  private long presumedBlockedAt = lastActivity - 1;
  private long presumedIdleAt = lastActivity - 1;
  private long lastSeenRunnable = lastActivity;

  Contender(Standing task, Thread thread) {
    this.task = task;
    this.thread = thread;
  }

  /** In the order of precedence. */
  @Override
  public int compareTo(Contender other) {
    return task == other.task ? Long.compare(number, other.number) : task.compareTo(other.task);
  }

  void noteActivity() {
    lastActivity = System.nanoTime();
  }

  long lastActivity() {
    return lastActivity;
  }

  void wake() {
    if (thread != Thread.currentThread()) {
      LockSupport.unpark(thread);
    }
  }

  /** An attempt may have the blocks of a native library, which nobody counts for it. */
  boolean mayHoldMemoryOf(Budget budget) {
    return ((budget.isPool ? attempts > 0 : budget.isAmong(requestBudgets)) || task.held.bytes(budget) > 0)
        && (thread == null || thread.isAlive());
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
  boolean mayWaitForOwnTask(long now, long limit) {
    HelperWait declared = awaited;
    if (task.stoppedThreads == 0) {
      return false;
    } else if (declared != null) {
      return declared.isOn(silence(now) >= MOMENT);
    }
    boolean isOpener = this == task.opener;
    if (silence(now) >= (isOpener ? GRACE : longGrace(limit))) {
      presumedIdleAt = lastSignOfLife(now);
    }
    return presumedIdleAt == lastSignOfLife(now) || isOpener && task.isOpenerSeenWaiting && silence(now) >= MOMENT;
  }

  /** The same with more evidence, for where a wrong yes fails the work. */
  boolean waitsForOwnTask(long now, long limit) {
    HelperWait declared = awaited;
    if (task.stoppedThreads > 0 && declared != null) {
      return declared.isOn(silence(now) >= GRACE);
    } else if (task.stoppedThreads == 0 || !isWaitingForAThread()) {
      lastSeenRunnable = now;
      return false;
    }
    // Inside an attempt, it will probably take the helper's failure for its own, and roll back.
    long grace = attempts > 0 && this == task.opener ? GRACE : longGrace(limit);
    return Math.min(silence(now), now - lastSeenRunnable) >= grace;
  }

  private static long longGrace(long limit) {
    return Math.max(GRACE, Math.min(limit / 10, LONGEST_GRACE));
  }

  /** A timed wait on a queue or a future has a blocker, and a sleep has none. */
  private boolean isWaitingForAThread() {
    Thread.State now = thread.getState();
    return now == Thread.State.WAITING || now == Thread.State.TIMED_WAITING && LockSupport.getBlocker(thread) != null;
  }

  private long silence(long now) {
    return now - later(lastSignOfLife(now), task.lastEvent);
  }

  private long lastSignOfLife(long now) {
    return later(lastActivity, task.lastChange(now));
  }

  static long later(long time, long other) {
    return time - other > 0 ? time : other;
  }
}
