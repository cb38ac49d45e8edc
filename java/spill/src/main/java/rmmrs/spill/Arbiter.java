package rmmrs.spill;

import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.CancellationException;
import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.LongUnaryOperator;
import rmmrs.spill.Contender.State;

/**
 * Decides which task waits and which rolls back when nothing is left to spill.
 *
 * <p>A task that has met a shortage keeps younger ones from starting an attempt. Attempts under way either finish or
 * get stuck, and when all are stuck the youngest rolls back. So the oldest ends up alone with all the memory there is.
 *
 * <p>An event wakes only the oldest waiter and the next thread that may start, and each passes the turn on. Its cost
 * therefore does not grow with the queue. Nobody sleeps in the monitor, which would hold a virtual thread's carrier.
 */
final class Arbiter {
  /** Closing a plain buffer tells nobody, so the oldest waiter polls this often, and so do all the others together. */
  private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(2);
  /** An allocation that succeeds tells nobody either. One that has not failed again after this probably has. */
  private static final long TURN_NANOS = TimeUnit.MICROSECONDS.toNanos(250);
  /** After this many, others are taking the memory that a task spills for itself. */
  private static final int RETRIES_BEFORE_SHORTAGE = 3;
  private static final int MOST_RETRIES_FOR_OWN_TASK = 8;
  /** What a step of a wait returns in place of a time to sleep. */
  private static final long OVER = 0;

  /** Stands for all threads that pin buffers without being in a task. */
  final Contender threadsWithoutTask = new Contender(new Holdings(-1, () -> 0), null);
  private final long waitNanos;
  private final Tally tally;
  /** Frees what aborted tasks had to leave to their helpers, and tells if it did. It runs without the lock. */
  private final BooleanSupplier finishEndedTasks;

  private final Set<Holdings> tasks = new HashSet<>();
  // By state. Those that are sorted have the oldest first.
  private final Set<Contender> running = new LinkedHashSet<>();
  private final TreeSet<Contender> waiting = new TreeSet<>();
  private final TreeSet<Contender> parked = new TreeSet<>();
  private final TreeSet<Contender> dependent = new TreeSet<>();
  private final TreeSet<Contender> shortOfMemory = new TreeSet<>();

  private long joins;
  /** Advances whenever memory may have become available. A failure counts only if it is from the current epoch. */
  private long epoch;
  private long completions;
  private long lastCompletion;
  /** Since when some thread has been short of memory without a break. */
  private long shortageSince;
  /** The attempts that may overflow: those under way, and all so far. */
  private int lastResorts;
  private long lastResortsBegun;

  /** What the other threads had and had done when an attempt began. */
  static final class AttemptStart {
    private long othersHeld;
    private long ownHeld;
    private long othersCompleted;
    private long ownTaskCompleted;
  }

  Arbiter(long waitNanos, Tally tally, BooleanSupplier finishEndedTasks) {
    this.finishEndedTasks = finishEndedTasks;
    this.waitNanos = waitNanos;
    this.tally = tally;
    lastCompletion = System.nanoTime() - waitNanos;
    join(threadsWithoutTask);
  }

  synchronized void join(Contender thread) {
    thread.number = joins++;
    thread.task.lastJoined = thread.number;
    thread.state = State.RUNNING;
    thread.task.threads++;
    tasks.add(thread.task);
    running.add(thread);
  }

  /** Does nothing for a thread that is in the middle of a retry block, which may still free memory. */
  synchronized void leaveUnlessBusy(Contender thread) {
    if (thread.state == State.RUNNING && thread.attempts == 0) {
      setShort(thread, false);
      running.remove(thread);
      thread.state = State.LEFT;
      if (--thread.task.threads == 0) {
        tasks.remove(thread.task);
      }
      epoch++;
      passTheTurn();
    }
  }

  /** It allocates nothing, so that a full heap cannot keep a pin from ending. */
  synchronized void advanceEpoch() {
    epoch++;
    if (!waiting.isEmpty()) {
      waiting.first().wake();
    }
  }

  synchronized int waitingTasks() {
    return (int) tasks.stream().filter(task -> task.stoppedThreads > 0).count();
  }

  /** Returns null unless {@code mayBeTheLast}, since counting what others hold takes a look at each of them. */
  AttemptStart beginAttempt(Contender self, boolean mayBeTheLast) {
    synchronized (this) {
      requireJoined(self);
      self.noteActivity();
      if (self.task.attempts > 0 && !self.shortOfMemory || mayStartAttempt(self, System.nanoTime())) {
        return startAttempt(self, mayBeTheLast);
      }
      stop(self, State.PARKED);
    }
    AttemptStart[] start = {null};
    await(self, now -> {
      if (!mayStartAttempt(self, now)) {
        return POLL_NANOS * stopped();
      }
      start[0] = startAttempt(self, mayBeTheLast);
      return OVER;
    });
    return start[0];
  }

  synchronized void endAttempt(Contender self) {
    self.attempts--;
    self.task.attempts--;
    self.noteActivity();
    advanceEpoch();
  }

  /** A piece of work is done or given up. {@code stillShort} is the state of the work around it. */
  synchronized void endWork(Contender self, boolean stillShort, boolean completed) {
    setShort(self, stillShort);
    self.retriesForOwnTask = self.attempts > 0 ? self.retriesForOwnTask : 0;
    if (completed) {
      completions++;
      self.completions++;
      self.task.completions++;
      lastCompletion = System.nanoTime();
    }
    passTheTurn();
  }

  synchronized void noteFailure(Contender self, int retries) {
    self.noteActivity();
    setShort(self, self.shortOfMemory || retries >= RETRIES_BEFORE_SHORTAGE);
    if (retries == 0) {
      self.isFirst = false;
      // It may have freed anything since it was last here.
      advanceEpoch();
    }
  }

  /** Keeps younger tasks from starting an attempt until this piece of work has ended. */
  synchronized void noteShortage(Contender self) {
    setShort(self, true);
  }

  synchronized long beginLastResort() {
    lastResortsBegun++;
    return lastResorts++ > 0 ? -1 : lastResortsBegun;
  }

  /** Takes what {@link #beginLastResort} returned, and tells whether another was under way meanwhile. */
  synchronized boolean endLastResort(long ticket) {
    lastResorts--;
    return ticket != lastResortsBegun;
  }

  /** Waits until no attempt that may overflow is under way, or the deadline has passed. */
  void awaitLastResorts(Contender self, Deadline deadline) {
    synchronized (this) {
      stop(self, State.DEPENDENT);
    }
    await(self, now -> lastResorts == 0 || deadline.hasPassed() ? OVER : POLL_NANOS * dependent.size());
  }

  /** Returns null when the allocation is worth another try. */
  Refusal awaitMemory(Contender self) {
    long start = System.nanoTime();
    synchronized (this) {
      if (!waiting.isEmpty()) {
        Contender younger = self.compareTo(waiting.first()) < 0 ? waiting.first() : self;
        younger.isFirst = false;
      }
      setShort(self, true);
      self.turnAt = start;
      stop(self, State.WAITING);
    }
    Refusal[] refusal = {null};
    await(self, now -> {
      Contender first = waiting.first();
      boolean isLast = self == waiting.last();
      if (!first.isFirst) {
        first.isFirst = true;
        first.firstSince = now;
      }
      if (self == first && now - self.turnAt < 0) {
        return self.turnAt - now;
      }
      boolean isStuck = (self == first || isLast) && isEveryoneStuck(now);
      // Smaller pieces may fit beside a task that keeps its memory for long.
      boolean isOverdue = now - first.firstSince >= waitNanos;
      if (isLast && (isOverdue || isStuck && self.confirmedAt == epoch)) {
        refusal[0] = refuse(self, self == first && (isStuck || mayStartAttempt(self, now)));
        return OVER;
      } else if (isLast && isStuck) {
        // A task outside its retry blocks may have freed its last buffer since this one failed.
        self.confirmedAt = epoch;
        return tryAgain(self);
      } else if (self == first && self.triedAt != epoch) {
        return tryAgain(self);
      } else if (self == first && (isStuck || isOverdue)) {
        waiting.last().wake();
        return POLL_NANOS;
      }
      long untilPoll = (self == first ? POLL_NANOS : POLL_NANOS * stopped()) - (now - start);
      return untilPoll > 0 ? untilPoll : tryAgain(self);
    });
    return refusal[0];
  }

  /**
   * For work that fails alone and cannot be split. Threads that hold memory between their attempts go first, since
   * they may finish and free it. Returns whether another attempt is worthwhile.
   */
  boolean awaitOtherHolders(Contender self, AttemptStart attemptStart) {
    synchronized (this) {
      if (hasOtherWorkEnded(self, attemptStart)) {
        // It was alone only at the end, and may have placed its blocks around those of others.
        return true;
      }
      self.othersHeldAtFailure = Math.max(self.othersHeldAtFailure, attemptStart.othersHeld);
      self.ownHeldBeforeFailure = attemptStart.ownHeld;
      setShort(self, true);
      stop(self, State.DEPENDENT);
    }
    boolean[] isWorthwhile = {false};
    await(self, now -> {
      // In this order, because plain buffers are freed without this lock.
      boolean isHopeless = !canBeHelped(self, now) && mustGiveUp(self);
      isWorthwhile[0] = hasMemoryBeenFreed(self, heldByAll())
          || isHopeless && hasOtherWorkEnded(self, attemptStart);
      return isHopeless || isWorthwhile[0] ? OVER : POLL_NANOS * dependent.size();
    });
    return isWorthwhile[0] || finishEndedTasks.getAsBoolean();
  }

  /** Runs a stopped thread's step under the lock, and sleeps as long as that says, until it is {@link #OVER}. */
  private void await(Contender self, LongUnaryOperator step) {
    long start = System.nanoTime();
    try {
      while (true) {
        long nanos;
        synchronized (this) {
          nanos = step.applyAsLong(System.nanoTime());
          if (nanos == OVER) {
            resume(self);
            return;
          }
        }
        Deadline.sleep(nanos);
        // One that waits in an allocation does this when it tries again.
        if (self.state == State.DEPENDENT) {
          finishEndedTasks.getAsBoolean();
        }
      }
    } finally {
      resume(self);
      tally.add(Tally.Count.WAIT_NANOS, System.nanoTime() - start);
    }
  }

  private AttemptStart startAttempt(Contender self, boolean mayBeTheLast) {
    AttemptStart start = null;
    if (mayBeTheLast) {
      start = new AttemptStart();
      start.othersHeld = heldByOthers(self);
      start.ownHeld = self.task.threads > 1 ? self.task.bytes() : 0;
      start.othersCompleted = completions - self.task.completions;
      start.ownTaskCompleted = self.task.completions - self.completions;
    }
    self.othersHeldAtFailure = 0;
    self.joinsBeforeAttempt = self.attempts == 0 ? joins : self.joinsBeforeAttempt;
    self.attempts++;
    self.task.attempts++;
    return start;
  }

  /** The attempt itself may have caused the work of its own task's other threads, so that counts a few times only. */
  private boolean hasOtherWorkEnded(Contender self, AttemptStart start) {
    return completions - self.task.completions != start.othersCompleted
        || self.task.completions - self.completions != start.ownTaskCompleted
        && self.retriesForOwnTask++ < MOST_RETRIES_FOR_OWN_TASK;
  }

  /** Only memory holders pass a dependent thread. They also pass those that it keeps parked, or all would stall. */
  private boolean mayStartAttempt(Contender self, long now) {
    if (isKeptParked(self)) {
      return false;
    }
    for (Contender older : shortOfMemory.headSet(self)) {
      if (holdsBack(older, self, now)) {
        return false;
      }
    }
    return true;
  }

  private boolean holdsBack(Contender older, Contender self, long now) {
    switch (older.state) {
      case RUNNING:
        // A thread that has started a helper and goes on must not keep it from its first attempt.
        return (older.task != self.task || self.shortOfMemory) && !isSilent(older, now)
            && !older.mayWaitForOwnTask(now);
      case PARKED:
        return !isKeptParked(older);
      default:
        return older.state == State.WAITING;
    }
  }

  private boolean isKeptParked(Contender thread) {
    return !dependent.isEmpty() && dependent.first().task.age < thread.task.age && !thread.mayHoldMemory()
        && thread.task.attempts == 0;
  }

  private Contender nextToStart(long now) {
    for (Contender thread : parked) {
      if (!isKeptParked(thread)) {
        return mayStartAttempt(thread, now) ? thread : null;
      }
    }
    return null;
  }

  private boolean isEveryoneStuck(long now) {
    for (Contender thread : running) {
      if (thread.mayHoldMemory() && !isSilent(thread, now) && !thread.mayWaitForOwnTask(now)) {
        return false;
      }
    }
    return waiting.first().triedAt == epoch && nextToStart(now) == null;
  }

  private boolean isSilent(Contender thread, long now) {
    long since = thread.thread == null ? Contender.later(shortageSince, lastCompletion) : shortageSince;
    return thread.isPresumedBlocked(now, since, waitNanos);
  }

  /** A silent holder is given up on only when no work at all has been completed for the whole limit. */
  private boolean canBeHelped(Contender self, long now) {
    boolean isProgressing = now - lastCompletion < waitNanos;
    for (Contender thread : running) {
      // An inner block that gives up only makes the outer one roll back.
      boolean waitsForOwnTask =
          self.attempts > 0 ? thread.mayWaitForOwnTask(now) : thread.waitsForOwnTask(now, waitNanos);
      if (thread.mayHoldMemory() && !waitsForOwnTask && (!isSilent(thread, now) || isProgressing)) {
        return true;
      }
    }
    long heldByAll = heldByAll();
    return !waiting.isEmpty() || parked.stream().anyMatch(thread -> thread.mayHoldMemory() || thread.task.attempts > 0)
        || dependent.stream().anyMatch(thread -> thread != self && hasMemoryBeenFreed(thread, heldByAll));
  }

  /** Dependent threads block each other, so the youngest that holds memory must give it up. */
  private boolean mustGiveUp(Contender self) {
    return dependent.descendingSet().stream().filter(Contender::mayHoldMemory).findFirst().orElse(self) == self;
  }

  private static boolean hasMemoryBeenFreed(Contender thread, long heldByAll) {
    long own = thread.task.bytes();
    return heldByAll - own < thread.othersHeldAtFailure || own < thread.ownHeldBeforeFailure;
  }

  private long heldByAll() {
    return tasks.stream().mapToLong(Holdings::bytes).sum();
  }

  private long heldByOthers(Contender self) {
    return tasks.stream().filter(task -> task != self.task).mapToLong(Holdings::bytes).sum();
  }

  private long tryAgain(Contender self) {
    self.triedAt = epoch;
    return OVER;
  }

  private Refusal refuse(Contender self, boolean isAlone) {
    if (isAlone) {
      self.othersHeldAtFailure = heldByOthers(self);
    }
    return isAlone ? Refusal.ALONE : Refusal.YIELD;
  }

  private void setShort(Contender thread, boolean isShort) {
    if (isShort && !thread.shortOfMemory && thread.state != State.LEFT) {
      thread.task.waitingSince = System.nanoTime();
      shortageSince = shortOfMemory.isEmpty() ? thread.task.waitingSince : shortageSince;
      shortOfMemory.add(thread);
      thread.shortOfMemory = true;
    } else if (!isShort && thread.shortOfMemory) {
      shortOfMemory.remove(thread);
      thread.shortOfMemory = false;
    }
  }

  private void stop(Contender self, State state) {
    requireJoined(self);
    withState(state).add(self);
    running.remove(self);
    self.state = state;
    self.noteActivity();
    self.task.stoppedThreads++;
    self.task.overlookChanges();
    if (!self.shortOfMemory) {
      self.task.waitingSince = System.nanoTime();
    }
    passTheTurn();
  }

  private synchronized void resume(Contender self) {
    if (self.state == State.RUNNING || self.state == State.LEFT) {
      return;
    }
    boolean wasFirst = self.state == State.WAITING && waiting.first() == self;
    withState(self.state).remove(self);
    self.state = State.RUNNING;
    self.noteActivity();
    self.task.stoppedThreads--;
    running.add(self);
    if (wasFirst && !waiting.isEmpty()) {
      waiting.first().turnAt = System.nanoTime() + TURN_NANOS;
    }
    passTheTurn();
  }

  private void passTheTurn() {
    Contender next = nextToStart(System.nanoTime());
    if (next != null && next.thread != Thread.currentThread()) {
      next.wake();
    }
    if (!waiting.isEmpty() && waiting.first().thread != Thread.currentThread()) {
      waiting.first().wake();
    }
  }

  private static void requireJoined(Contender self) {
    if (self.state == State.LEFT) {
      throw new CancellationException("The task has ended");
    }
  }

  private Set<Contender> withState(State stopped) {
    return stopped == State.WAITING ? waiting : stopped == State.PARKED ? parked : dependent;
  }

  private int stopped() {
    return waiting.size() + parked.size() + dependent.size();
  }
}
