package rmmrs.spill;

/**
 * Decides whether work that fails alone and cannot be split is worth another attempt. Threads that hold memory between
 * their attempts go first, since they may finish and free it. It runs under the arbiter's lock.
 */
final class Dependents {
  private static final int MOST_RETRIES_FOR_OWN_TASK = 8;

  private final Roster roster;
  private final Budget pool;

  /** What the other threads had and had done when an attempt began. */
  static final class AttemptStart {
    private long othersHeld;
    private long ownHeld;
    private long othersCompleted;
    private long ownTaskCompleted;
  }

  Dependents(Roster roster, Budget pool) {
    this.roster = roster;
    this.pool = pool;
  }

  AttemptStart noteStart(Contender self) {
    AttemptStart start = new AttemptStart();
    start.othersHeld = roster.heldByOthers(self, pool);
    start.ownHeld = self.task.threads.size() > 1 ? self.task.bytes() : 0;
    start.othersCompleted = othersCompleted(self);
    start.ownTaskCompleted = self.task.completions - self.completions;
    return start;
  }

  void noteFailureAlone(Contender self) {
    Claim claim = self.claim;
    claim.hadEnoughBytes = claim.line.budget == pool && pool.hasRoomFor(claim.wanted);
    claim.othersHeld = roster.heldByOthers(self, claim.line.budget);
    claim.othersCompleted = othersCompleted(self);
  }

  /** Returns false if another attempt is worthwhile at once. */
  boolean mustWait(Contender self, AttemptStart start) {
    Claim claim = self.claim;
    claim.hasDepended = true;
    claim.ownHeld = start.ownHeld;
    if (claim.hadEnoughBytes) {
      // It was alone only at the end, and may have placed its blocks around those of others.
      claim.othersHeld = Math.max(claim.othersHeld, start.othersHeld);
      claim.othersCompleted = start.othersCompleted;
    }
    return !hasOtherWorkEnded(self, start);
  }

  /** The attempt itself may have caused the work of its own task's other threads, so that counts a few times only. */
  boolean hasOtherWorkEnded(Contender self, AttemptStart start) {
    return othersCompleted(self) != self.claim.othersCompleted
        || self.task.completions - self.completions != start.ownTaskCompleted
        && self.retriesForOwnTask++ < MOST_RETRIES_FOR_OWN_TASK;
  }

  boolean hasMemoryBeenFreed(Contender thread) {
    Claim claim = thread.claim;
    return roster.heldByOthers(thread, claim.line.budget) < claim.othersHeld || thread.task.bytes() < claim.ownHeld;
  }

  /** Dependent threads block each other, so the youngest that holds memory must give it up. */
  boolean isHopeless(Contender self, long now) {
    Budget budget = self.claim.line.budget;
    return !roster.mayAnyFreeFor(self, now)
        && roster.lines.stream().flatMap(line -> line.stopped.stream())
            .noneMatch(thread -> thread.task.uses(budget) && roster.isHolder(thread))
        && roster.dependent.descendingSet().stream().filter(thread -> thread.mayHoldMemoryOf(budget)).findFirst()
            .orElse(self) == self
        && roster.dependent.stream().noneMatch(thread -> thread != self && thread.mayHoldMemoryOf(budget)
            && hasMemoryBeenFreed(thread));
  }

  private long othersCompleted(Contender self) {
    return roster.completions - self.task.completions;
  }
}
