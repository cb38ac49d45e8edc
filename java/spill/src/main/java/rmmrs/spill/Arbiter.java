package rmmrs.spill;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;
import rmmrs.spill.Contender.State;

/**
 * Decides which task waits and which rolls back when nothing is left to spill.
 *
 * <p>A task that has met a shortage keeps younger ones from starting an attempt. Attempts under way either finish or
 * get stuck, and when all are stuck the youngest rolls back. So the oldest ends up alone with all the memory there is.
 */
final class Arbiter {
  /** Closing a plain buffer tells nobody, so waiting tasks also poll: about this often, all of them together. */
  private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(2);
  /** After this many, others are taking the memory that a task spills for itself. */
  private static final int PATIENT_RETRIES = 3;

  /** Stands for all threads that pin buffers without being in a task. */
  final Contender outsiders = new Contender(() -> 0);
  private final long waitNanos;
  private final Tally tally;
  /** Oldest first. */
  private final List<Contender> all = new ArrayList<>();
  /** Advances whenever memory may have become available. A failure counts only if it is from the current epoch. */
  private long epoch;
  private long completions;

  /** What the other tasks had and had done when an attempt began. */
  static final class Outset {
    private final long othersHeld;
    private final long othersCompleted;

    private Outset(long othersHeld, long othersCompleted) {
      this.othersHeld = othersHeld;
      this.othersCompleted = othersCompleted;
    }
  }

  Arbiter(long waitNanos, Tally tally) {
    this.waitNanos = waitNanos;
    this.tally = tally;
    all.add(outsiders);
  }

  synchronized void join(Contender task) {
    all.add(task);
  }

  synchronized void leave(Contender task) {
    all.remove(task);
    advanceEpoch();
  }

  synchronized void advanceEpoch() {
    epoch++;
    notifyAll();
  }

  synchronized int waitingTasks() {
    return count(task -> task.state != State.RUNNING);
  }

  synchronized Outset beginAttempt(Contender task) {
    task.showLife();
    if ((task.attempts == 0 || task.needy) && !hasRightOfWay(task)) {
      Deadline deadline = stop(task, State.PARKED);
      try {
        while (!hasRightOfWay(task) && !outlasts(deadline)) {
          deadline.sleepOn(this, Long.MAX_VALUE);
        }
      } finally {
        resume(task, deadline);
      }
    }
    task.attempts++;
    return new Outset(heldByOthers(task), completions - task.completions);
  }

  synchronized void endAttempt(Contender task) {
    task.attempts--;
    task.showLife();
    advanceEpoch();
  }

  /** A piece of work is done or given up. {@code stillNeedy} is the state of the work around it. */
  synchronized void endWork(Contender task, boolean stillNeedy, boolean completed) {
    task.needy = stillNeedy;
    if (completed) {
      completions++;
      task.completions++;
    }
    notifyAll();
  }

  synchronized void noteFailure(Contender task, int retries) {
    task.showLife();
    task.needy |= retries >= PATIENT_RETRIES;
    if (retries == 0) {
      // It may have freed anything since it was last here.
      advanceEpoch();
    }
  }

  /** Returns null when the allocation is worth another try. {@code limit} spans all of that allocation's waits. */
  synchronized Refusal awaitMemory(Contender task, Deadline limit) {
    task.needy = true;
    Deadline thisWait = stop(task, State.WAITING);
    try {
      long pollNanos = POLL_NANOS * count(other -> other.state == State.WAITING);
      while (!outlasts(limit)) {
        boolean stuck = isEveryoneStuck();
        if (task.triedAt != epoch || !stuck && System.nanoTime() - thisWait.start >= pollNanos) {
          return tryAgain(task);
        }
        if (stuck && youngest(other -> other.state == State.WAITING) == task) {
          if (task.confirmedAt == epoch) {
            return refuse(task, count(other -> other.state == State.WAITING) == 1);
          }
          // A task outside its retry blocks may have freed its last buffer since this one failed.
          task.confirmedAt = epoch;
          return tryAgain(task);
        }
        limit.sleepOn(this, pollNanos);
      }
      return refuse(task, hasRightOfWay(task));
    } finally {
      resume(task, thisWait);
    }
  }

  /**
   * For work that fails alone and cannot be split. Tasks that hold memory between their attempts go first, since
   * they may finish and free it. Returns whether another attempt is worthwhile.
   */
  synchronized boolean awaitOtherHolders(Contender task, Outset outset) {
    if (completions - task.completions != outset.othersCompleted) {
      // It was alone only at the end, and may have placed its blocks around those of others.
      return true;
    }
    task.othersHeldAtFailure = Math.max(task.othersHeldAtFailure, outset.othersHeld);
    long completionsBefore = completions;
    task.cornered = true;
    Deadline deadline = stop(task, State.PARKED);
    try {
      while (!hasNewHope(task)) {
        if (outlasts(deadline)) {
          return completions != completionsBefore && any(other -> other != task && canHelp(other)) || hasNewHope(task);
        }
        if (!any(other -> other != task && canHelp(other))) {
          // The cornered block each other, and the youngest that has memory to give must give it.
          Contender loser = youngest(other -> other.cornered && other.mayHoldMemory());
          if (loser == null || loser == task) {
            // Plain buffers are freed without this lock, so the last one may have gone just now.
            return hasNewHope(task);
          }
        }
        deadline.sleepOn(this, POLL_NANOS * all.size());
      }
      return true;
    } finally {
      task.cornered = false;
      resume(task, deadline);
    }
  }

  /** Only holders pass a cornered task. They also pass those that it keeps parked, or nobody could move. */
  private boolean hasRightOfWay(Contender task) {
    boolean behindCornered = false;
    for (Contender older : all.subList(0, all.indexOf(task))) {
      boolean keptParked = behindCornered && older.state == State.PARKED && !older.mayHoldMemory();
      if (older.cornered) {
        behindCornered = true;
      } else if (older.needy && !older.isWrittenOff() && !keptParked) {
        return false;
      }
    }
    return !behindCornered || task.mayHoldMemory();
  }

  private boolean isEveryoneStuck() {
    return !any(this::isUnderWay);
  }

  private boolean isUnderWay(Contender task) {
    switch (task.state) {
      case WAITING:
        return task.triedAt != epoch;
      case PARKED:
        return !task.cornered && hasRightOfWay(task);
      default:
        return task.mayHoldMemory() && !task.isWrittenOff();
    }
  }

  private boolean canHelp(Contender task) {
    return task.cornered ? hasNewHope(task) : task.mayHoldMemory() && !task.isWrittenOff();
  }

  private boolean hasNewHope(Contender task) {
    return heldByOthers(task) < task.othersHeldAtFailure;
  }

  private long heldByOthers(Contender task) {
    return all.stream().filter(other -> other != task).mapToLong(Contender::heldBytes).sum();
  }

  /** Tells whether time is up, and if so writes off the tasks that have not moved during the whole wait. */
  private boolean outlasts(Deadline deadline) {
    if (!deadline.hasPassed()) {
      return false;
    }
    all.forEach(task -> task.writeOffIfSilentSince(deadline.start));
    return true;
  }

  private Refusal tryAgain(Contender task) {
    task.triedAt = epoch;
    return null;
  }

  private Refusal refuse(Contender task, boolean alone) {
    task.othersHeldAtFailure = heldByOthers(task);
    return alone ? Refusal.ALONE : Refusal.YIELD;
  }

  private Deadline stop(Contender task, State state) {
    task.state = state;
    task.showLife();
    notifyAll();
    return new Deadline(waitNanos);
  }

  private void resume(Contender task, Deadline wait) {
    task.state = State.RUNNING;
    task.showLife();
    tally.add(Tally.Count.WAIT_NANOS, System.nanoTime() - wait.start);
  }

  private boolean any(Predicate<Contender> test) {
    return all.stream().anyMatch(test);
  }

  private int count(Predicate<Contender> test) {
    return (int) all.stream().filter(test).count();
  }

  private Contender youngest(Predicate<Contender> test) {
    return all.stream().filter(test).reduce(null, (older, younger) -> younger);
  }
}
