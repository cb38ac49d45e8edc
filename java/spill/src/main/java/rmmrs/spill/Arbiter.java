package rmmrs.spill;

import java.util.concurrent.TimeUnit;
import java.util.function.BooleanSupplier;
import java.util.function.LongUnaryOperator;
import java.util.stream.Stream;
import rmmrs.spill.Contender.State;
import rmmrs.spill.Dependents.AttemptStart;

/**
 * Decides which task waits and which rolls back when nothing is left to spill. <em>Older</em> means of higher priority,
 * or else opened earlier.
 *
 * <p>A thread that is short of a budget has a claim in its {@link Line}, which younger tasks pass only as far as
 * {@link Backfill} allows. Attempts under way either finish or get stuck, and when all are stuck the youngest that
 * holds memory rolls back. So the oldest ends up alone with all the memory there is.
 *
 * <p>Nobody sleeps in the monitor, which would hold a virtual thread's carrier.
 */
final class Arbiter {
  /** Closing a plain buffer tells nobody, so a line's head polls this often, and so do all the others together. */
  private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(2);
  /** Without enough bytes, only an event handler or a search for leaks could help, so it asks those this rarely. */
  private static final long POLLS_PER_TRY = 16;
  /** After this many, others are taking the memory that a task spills for itself. */
  private static final int RETRIES_BEFORE_CLAIM = 3;
  /** What a step of a wait returns in place of a time to sleep. */
  private static final long OVER = 0;

  /** Stands for all threads that pin buffers without being in a task. */
  final Contender threadsWithoutTask;
  private final Line pool;
  private final Tally tally;
  /** Frees what aborted tasks had to leave to their helpers, and tells if it did. It runs without the lock. */
  private final BooleanSupplier finishEndedTasks;
  /** Throws if the calling thread's allocation is no longer needed. It runs without the lock too. */
  private final Runnable abandonIfNeedless;
  private final Roster roster;
  private final Backfill backfill;
  private final Dependents dependents;

  Arbiter(Roster roster, Budget pool, Tally tally, BooleanSupplier finishEndedTasks, Runnable abandonIfNeedless) {
    this.abandonIfNeedless = abandonIfNeedless;
    this.roster = roster;
    this.pool = pool.line;
    this.tally = tally;
    this.finishEndedTasks = finishEndedTasks;
    backfill = new Backfill(roster);
    dependents = new Dependents(roster, pool);
    threadsWithoutTask = new Contender(new Standing(-1, new Holdings(pool, () -> 0, () -> true)), null);
    roster.join(threadsWithoutTask);
  }

  synchronized void join(Contender thread) {
    roster.join(thread);
  }

  /** Does nothing for a thread that is in the middle of a retry block, which may still free memory. */
  synchronized void leaveUnlessBusy(Contender thread) {
    if (thread.state == State.RUNNING && thread.attempts == 0) {
      roster.leave(thread);
      advanceEpochs(thread.task);
    }
  }

  synchronized void setPriority(Standing task, int priority) {
    roster.setPriority(task, priority);
    advanceEpochs(task);
  }

  /** For memory that has become free or spillable. It allocates nothing, so that a full heap cannot stop an unpin. */
  void advanceEpochs(Budget[] budgets) {
    for (Budget budget : budgets) {
      if (budget.line.isContended) {
        advanceEpoch(budget.line);
      }
    }
  }

  synchronized long waitingTasks() {
    return waitingAmong(roster.tasks.stream());
  }

  synchronized long waitingAmong(Stream<Standing> tasks) {
    return tasks.filter(task -> task.stoppedThreads > 0).count();
  }

  /**
   * Returns null unless {@code mayBeTheLast}, since counting what others hold takes a look at each of them.
   *
   * @param isRepeat whether the same work was refused in the thread's last attempt
   */
  AttemptStart beginAttempt(Contender self, boolean isRepeat, boolean mayBeTheLast) {
    synchronized (this) {
      Roster.requireJoined(self);
      self.noteActivity();
      Claim claim = self.claim;
      if (self.attempts < claim.depth || self.attempts == 0) {
        claim.hasDepended &= isRepeat;
        claim.needed = isRepeat ? claim.needed : 0;
        claim.reserves &= isRepeat && (claim.hasDepended || claim.hadEnoughBytes);
        claim.endRequest();
      }
      self.hasPassed &= self.attempts > 0;
      // The allocations of native libraries cannot be held back, so their attempts are.
      Line line = isRepeat && claim.isShort() ? claim.line : pool;
      long size = isRepeat ? claim.lacking(self) : 0;
      if (!line.isContended || mayBegin(self, line, size, System.nanoTime())) {
        return startAttempt(self, mayBeTheLast);
      }
      stop(self, State.PARKED, line, size);
    }
    AttemptStart[] start = {null};
    await(self, now -> {
      if (!mayGoOn(self, now)) {
        return pollNanos(self, now);
      }
      start[0] = startAttempt(self, mayBeTheLast);
      return OVER;
    });
    return start[0];
  }

  synchronized void endAttempt(Contender self) {
    // A full heap may have come between stopping and waiting.
    resume(self);
    self.attempts--;
    self.task.attempts--;
    self.noteActivity();
    advanceEpochs(self.task);
  }

  /** A piece of work is done or given up. {@code stillShort} is the state of the work around it. */
  synchronized void endWork(Contender self, boolean stillShort, boolean completed) {
    resume(self);
    // Those that it wakes go on once this call has ended.
    advanceEpochsOfClaims(self);
    if (!stillShort) {
      roster.dropClaims(self);
    } else if (self.attempts < self.claim.depth) {
      self.claim.reserves = false;
      self.claim.endRequest();
    }
    self.retriesAfterCompletions = self.attempts > 0 ? self.retriesAfterCompletions : 0;
    if (completed) {
      roster.complete(self);
    }
  }

  /** Waits until older claims let an attempt take memory of some budgets. Returns null then. */
  Refusal awaitTurn(Contender self, Budget[] budgets, long size) {
    for (int index = budgets.length - 1; index >= 0; index--) {
      Line line = budgets[index].line;
      if (line.isContended && parkIfHeldBack(self, line, size)) {
        await(self, now -> mayGoOn(self, now) ? goOn(self) : pollNanos(self, now));
        if (self.refusal != null) {
          return self.refusal;
        }
      }
    }
    return null;
  }

  /** For a thread that is short, at the end of an allocation or a pin. */
  synchronized void endRequest(Contender self, long size, boolean isServed) {
    resume(self);
    Claim claim = self.claim;
    // An event handler may allocate in the middle of a native library's request.
    if (claim.isForNativeRequest && claim.wanted != size) {
      return;
    }
    if (isServed) {
      claim.reserves &= claim.lacking(self) > 0;
    }
    claim.endRequest();
    advanceEpochsOfClaims(self);
  }

  /** For an attempt that ends because a block within it, on any thread, has given up on a budget. */
  synchronized void noteInnerFailure(Contender self, Budget budget) {
    boolean hadEnoughBytes = self.claim.depth > self.attempts && self.claim.hadEnoughBytes;
    long lacking = self.claim.depth > self.attempts ? self.claim.lacking(self) : 1;
    roster.claim(self, budget.line, 0);
    refuse(self, Refusal.ALONE);
    self.claim.needed += lacking;
    self.claim.hadEnoughBytes = hadEnoughBytes;
  }

  synchronized void noteFailure(Contender self, Budget budget, long size, int retries, boolean isNative) {
    self.noteActivity();
    self.claim.noteFailedTry();
    if (retries == 0) {
      if (self.claim.isForNativeRequest) {
        self.claim.endRequest();
      }
      // It may have freed anything since it was last here.
      advanceEpochs(self.task);
    }
    self.claim.isForNativeRequest = isNative;
    if (self.claim.isShort() || retries >= RETRIES_BEFORE_CLAIM) {
      roster.claim(self, budget.line, size);
      self.claim.place().noteFailure(size);
    }
  }

  /** For a thread that is short, and is about to try its allocation again. */
  synchronized void noteTry(Contender self) {
    self.claim.beginTry();
  }

  /** Returns null when the allocation is worth another try. */
  Refusal awaitMemory(Contender self, Budget budget, long size) {
    long start = System.nanoTime();
    synchronized (this) {
      stop(self, State.WAITING, budget.line, size);
      Claim.Place place = self.claim.place();
      // Bytes that came since the failure prove nothing.
      if (!place.trustsBytes() && self.claim.triedAt == budget.line.epoch) {
        place.tooLittle = Math.max(place.tooLittle, budget.available());
      }
    }
    await(self, now -> stepOfWaiting(self, start, now));
    return self.refusal;
  }

  /** For work that fails alone and cannot be split. Returns whether another attempt is worthwhile. */
  boolean awaitOtherHolders(Contender self, AttemptStart start) {
    synchronized (this) {
      if (!dependents.mustWait(self, start)) {
        return true;
      }
      depend(self);
    }
    boolean[] isWorthwhile = {false};
    await(self, now -> {
      // In this order, because plain buffers are freed without this lock.
      boolean isHopeless = dependents.isHopeless(self, now);
      isWorthwhile[0] = dependents.hasMemoryBeenFreed(self) || isHopeless && dependents.hasOtherWorkEnded(self, start);
      return isHopeless || isWorthwhile[0] ? OVER : POLL_NANOS * roster.dependent.size();
    });
    return isWorthwhile[0] || finishEndedTasks.getAsBoolean();
  }

  /** Keeps younger work that does not fit from another attempt until this piece of work has ended. */
  synchronized void noteShortage(Contender self, long size) {
    roster.claim(self, pool, size);
    self.claim.needed = Math.max(self.claim.needed, Math.min(size, Budget.LARGEST));
    self.claim.neededOf = pool.budget;
    dependents.noteFailureAlone(self);
    self.claim.reserves = false;
    self.claim.wanted = 0;
  }

  /** Waits as a dependent thread until a condition holds. */
  void dependUntil(Contender self, BooleanSupplier condition) {
    synchronized (this) {
      depend(self);
    }
    await(self, now -> condition.getAsBoolean() ? OVER : POLL_NANOS * roster.dependent.size());
  }

  /** Runs a stopped thread's step under the lock, and sleeps as long as that says, until it is {@link #OVER}. */
  private void await(Contender self, LongUnaryOperator step) {
    long start = System.nanoTime();
    try {
      while (true) {
        self.task.lookAtOpener(self);
        long nanos;
        synchronized (this) {
          // Another thread may have told it to roll back.
          nanos = self.state == State.RUNNING ? OVER : step.applyAsLong(System.nanoTime());
          if (nanos == OVER) {
            resume(self);
            return;
          }
        }
        Deadline.sleep(nanos);
        // One that waits in an allocation does this when it tries again.
        if (self.state == State.DEPENDENT) {
          finishEndedTasks.getAsBoolean();
        } else if (self.isAllocating) {
          abandonIfNeedless.run();
        }
      }
    } finally {
      resume(self);
      tally.add(Tally.Count.WAIT_NANOS, System.nanoTime() - start);
    }
  }

  private long stepOfWaiting(Contender self, long start, long now) {
    Line line = self.claim.line;
    if (mayGoOn(self, now)) {
      return goOn(self);
    } else if (backfill.head(line, now) == self) {
      line.headSince = line.head == self ? line.headSince : now;
      line.head = self;
      // Smaller pieces may fit beside a task that keeps its memory for long.
      boolean isOverdue = now - line.headSince >= roster.waitNanos;
      boolean isStuck = !isOverdue && !roster.mayAnyFreeFor(self, now) && !wakeIfItMayGoOn(line.smallestFirst.first());
      if (isStuck && self.claim.confirmedAt != line.epoch) {
        // A task outside its retry blocks may have freed its last buffer since this one failed.
        self.claim.confirmedAt = line.epoch;
        return goOn(self);
      } else if ((isStuck || isOverdue) && isAloneAfterRollbacks(self, isOverdue)) {
        refuse(self, Refusal.ALONE);
        return OVER;
      }
    }
    long poll = pollNanos(self, now);
    long untilTry = (line.budget.hasRoomFor(self.claim.wanted) ? poll : POLLS_PER_TRY * poll) - (now - start);
    return untilTry > 0 ? Math.min(untilTry, poll)
        : backfill.holdsBack(line, self, self.claim.wanted, now) ? poll : goOn(self);
  }

  /** Has the youngest attempt roll back that holds what the head lacks. Returns true if there is none. */
  private boolean isAloneAfterRollbacks(Contender head, boolean isOverdue) {
    Line line = head.claim.line;
    Contender youngest = roster.youngestToRollBackFor(head);
    // An older one waits in another line, which decides about it.
    if (youngest == null || youngest.compareTo(head) < 0) {
      return youngest == null || isOverdue;
    } else if (isOverdue || !wakeIfItMayGoOn(youngest)) {
      if (line.budget.hasRoomFor(head.claim.wanted)) {
        head.claim.place().distrustBytes();
      }
      resume(youngest);
      roster.claim(youngest, line, youngest.claim.wanted);
      refuse(youngest, Refusal.YIELD);
      youngest.claim.yieldedTo = head.claim.since;
      youngest.wake();
    }
    return false;
  }

  private void refuse(Contender thread, Refusal refusal) {
    Claim claim = thread.claim;
    thread.refusal = refusal;
    claim.neededOf = claim.line.budget;
    claim.needed = thread.task.held.bytes(claim.neededOf) + claim.wanted;
    claim.depth = thread.attempts;
    if (refusal == Refusal.ALONE) {
      dependents.noteFailureAlone(thread);
      // Nobody may come between this and its next step, or it would never know that it has been alone.
      claim.reserves = true;
      claim.place().distrustBytes();
    }
  }

  /** For a stopped thread. */
  private boolean mayGoOn(Contender thread, long now) {
    Line line = thread.claim.line;
    long size = thread.claim.wanted;
    if (thread.state == State.PARKED && !thread.isAllocating) {
      return mayBegin(thread, line, size, now);
    }
    return (thread.state == State.PARKED || thread.claim.triedAt != line.epoch && line.budget.hasRoomFor(size))
        && !backfill.holdsBack(line, thread, size, now);
  }

  private boolean wakeIfItMayGoOn(Contender thread) {
    boolean mayGoOn = mayGoOn(thread, System.nanoTime());
    if (mayGoOn) {
      thread.wake();
    }
    return mayGoOn;
  }

  private boolean mayBegin(Contender self, Line line, long size, long now) {
    return !(size > 0 && backfill.holdsBackRepeat(line, self, size, now)) && !backfill.holdsBack(line, self, size, now);
  }

  private synchronized boolean parkIfHeldBack(Contender self, Line line, long size) {
    boolean isHeldBack = backfill.holdsBack(line, self, size, System.nanoTime());
    if (isHeldBack) {
      stop(self, State.PARKED, line, size);
    } else {
      noteTaking(self);
    }
    return isHeldBack;
  }

  private long goOn(Contender self) {
    self.claim.triedAt = self.claim.line.epoch;
    self.claim.beginTry();
    noteTaking(self);
    return OVER;
  }

  /** An attempt that has held nothing so far is no earlier than the claims that it passes. */
  private void noteTaking(Contender self) {
    if (self.attempts == 1 && !self.hasTaken && !roster.hasNativeBlocks.getAsBoolean()) {
      self.since = roster.tick();
    }
  }

  private AttemptStart startAttempt(Contender self, boolean mayBeTheLast) {
    AttemptStart start = mayBeTheLast ? dependents.noteStart(self) : null;
    self.since = self.attempts == 0 ? roster.tick() : self.since;
    self.attempts++;
    self.task.attempts++;
    return start;
  }

  private long pollNanos(Contender self, long now) {
    Line line = self.claim.line;
    boolean isNext = self == line.smallestFirst.first() || self == backfill.head(line, now);
    return isNext ? POLL_NANOS : POLL_NANOS * roster.stopped;
  }

  private void depend(Contender self) {
    Claim claim = self.claim;
    stop(self, State.DEPENDENT, claim.isShort() ? claim.line : pool, Math.max(1, claim.lacking(self)));
    claim.place().tooLittle = Math.max(claim.place().tooLittle, claim.line.budget.available());
  }

  private void stop(Contender self, State state, Line line, long size) {
    roster.claim(self, line, size);
    roster.stop(self, state);
    passTheTurn(line);
    for (Holdings.Share share : self.task.held.shares()) {
      passTheTurn(share.budget.line);
    }
  }

  private synchronized void resume(Contender self) {
    if (self.state != State.RUNNING && self.state != State.LEFT) {
      roster.resume(self);
      self.claim.line.wakeFirstAndSmallest();
    }
  }

  private synchronized void advanceEpoch(Line line) {
    line.epoch++;
    line.wakeFirstAndSmallest();
  }

  private void advanceEpochs(Standing task) {
    for (Holdings.Share share : task.held.shares()) {
      share.budget.line.epoch++;
      passTheTurn(share.budget.line);
    }
  }

  private void advanceEpochsOfClaims(Contender thread) {
    for (int index = 0; index < thread.claim.places.size(); index++) {
      advanceEpoch(thread.claim.places.get(index).line);
    }
  }

  /** The head is not the first if a dependent thread keeps that back. */
  private void passTheTurn(Line line) {
    line.wakeFirstAndSmallest();
    if (line.isContended && !roster.dependent.isEmpty()) {
      roster.dependent.first().wake();
      Contender head = backfill.head(line, System.nanoTime());
      if (head != null && head.state != State.RUNNING) {
        head.wake();
      }
    }
  }
}
