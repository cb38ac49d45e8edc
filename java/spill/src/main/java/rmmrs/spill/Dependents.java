package rmmrs.spill;

import java.util.Comparator;

/**
 * Decides whether work that fails alone and cannot be split is worth another attempt. Threads that hold memory between
 * their attempts go first, since they may finish and free it. It runs under the arbiter's lock.
 */
final class Dependents {
  private static final int MOST_RETRIES_AFTER_COMPLETIONS = 8;
  /** The greatest is the youngest, but one within an attempt comes before it, since that only rolls back. */
  private static final Comparator<Contender> FIRST_TO_GIVE_UP =
      Comparator.comparing((Contender thread) -> thread.task.attempts > 0).thenComparing(Comparator.naturalOrder());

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
    start.ownHeld = self.task.threads.size() > 1 ? self.task.held.bytes() : 0;
    start.othersCompleted = othersCompleted(self);
    start.ownTaskCompleted = self.task.completions - self.completions;
    return start;
  }

  void noteFailureAlone(Contender self) {
    Claim claim = self.claim;
    claim.hadEnoughBytes = claim.line.budget == pool && claim.wanted > 0 && pool.hasRoomFor(claim.wanted);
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

  /** The attempt itself may cause such work, and in a busy process some always ends, so it counts a few times only. */
  boolean hasOtherWorkEnded(Contender self, AttemptStart start) {
    return (self.claim.neededOf == pool && othersCompleted(self) != self.claim.othersCompleted
        || self.task.completions - self.completions != start.ownTaskCompleted)
        && self.retriesAfterCompletions++ < MOST_RETRIES_AFTER_COMPLETIONS;
  }

  boolean hasMemoryBeenFreed(Contender thread) {
    Claim claim = thread.claim;
    return roster.heldByOthers(thread, claim.line.budget) < claim.othersHeld
        || thread.task.held.bytes() < claim.ownHeld;
  }

  /** Dependent threads block each other, so one that holds memory must give it up. */
  boolean isHopeless(Contender self, long now) {
    Budget budget = self.claim.line.budget;
    if (mayOthersFreeFor(self, now)) {
      return false;
    }
    // Each expects a holder of its own budget to give up. Where that leads round in a circle, one in the circle must.
    Contender next = firstToGiveUpFor(self);
    for (int step = roster.dependent.size(); step > 0 && FIRST_TO_GIVE_UP.compare(next, self) < 0; step--) {
      if (mayOthersFreeFor(next, now)) {
        return false;
      }
      next = firstToGiveUpFor(next);
    }
    return next == self && roster.dependent.stream()
        .noneMatch(thread -> thread != self && thread.mayHoldMemoryOf(budget) && hasMemoryBeenFreed(thread));
  }

  private boolean mayOthersFreeFor(Contender self, long now) {
    Budget budget = self.claim.line.budget;
    return roster.mayAnyFreeFor(self, now) || roster.lines.stream().flatMap(line -> line.stopped.stream())
        .anyMatch(thread -> budget.isPool ? roster.isHolder(thread) : thread.task.held.bytes(budget) > 0);
  }

  private Contender firstToGiveUpFor(Contender self) {
    return roster.dependent.stream().filter(thread -> thread.mayHoldMemoryOf(self.claim.line.budget))
        .max(FIRST_TO_GIVE_UP).orElse(self);
  }

  private long othersCompleted(Contender self) {
    return roster.completions - self.task.completions;
  }
}
