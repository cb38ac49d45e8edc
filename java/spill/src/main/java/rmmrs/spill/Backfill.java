package rmmrs.spill;

import rmmrs.spill.Contender.State;

/**
 * Decides whether a thread may go ahead of an older one that is short of memory. It runs under the arbiter's lock.
 *
 * <p>It may if it leaves enough for that claim, or if the claim is <em>blocked anyway</em> by work that is running.
 * Such work either began before the claim, or is several times as large as the newcomer, or is a far larger spill or
 * remap. So each generation that goes ahead is smaller than the last, and the claim waits for a few at most.
 */
final class Backfill {
  /** A request is far smaller than one of this many times its size. */
  static final long FAR_RATIO = 16;
  private static final long SIZE_RATIO = 4;

  private final Roster roster;

  Backfill(Roster roster) {
    this.roster = roster;
  }

  /** Returns the claim that comes first, apart from dependent ones and those that they keep back; or null. */
  Contender head(Line line, long now) {
    for (Contender thread : line.claims) {
      if (thread.state != State.DEPENDENT && thread.claim.bytes(thread, line, now) > 0
          && (thread.state != State.RUNNING || roster.isActive(thread, line, now))
          && (!isBehindADependent(thread) || roster.isHolder(thread))) {
        return thread;
      }
    }
    return null;
  }

  /** Whether it must not take {@code size} bytes now. With 0, that is whether it must not begin an attempt. */
  boolean holdsBack(Line line, Contender self, long size, long now) {
    // A dependent thread waits for holders to finish, so it lets them all by.
    Contender dependent = firstDependent(line);
    if (isAhead(dependent, self) && !roster.isHolder(self) && !mayPass(dependent, line, self, size, now)) {
      return true;
    }
    Contender head = head(line, now);
    return isAhead(head, self) && !isUnderWay(self, head) && !mayPass(head, line, self, size, now);
  }

  /** An attempt that has made way for an older one, even of its own task, would only be rolled back again. */
  boolean holdsBackRepeat(Line line, Contender self, long size, long now) {
    boolean fits = line.budget.hasRoomFor(size);
    Contender head = head(line, now);
    if (head != null && head.compareTo(self) < 0) {
      // Taking back what it has given up would undo its rollback.
      return !fits || !(head.claim.since == self.claim.yieldedTo ? leavesEnough(head, line, size, now)
          : mayPass(head, line, self, size, now));
    }
    return !fits && line.claims.headSet(self).stream()
        .anyMatch(older -> older.state == State.RUNNING && older.mayHoldMemoryOf(line.budget)
            && roster.isActive(older, line, now));
  }

  /** In any line, since the holders that a dependent thread waits for must not wait for this one in another. */
  private boolean isBehindADependent(Contender thread) {
    for (Contender older : roster.dependent.headSet(thread)) {
      if (thread.claim.placeIn(older.claim.line) != null) {
        return true;
      }
    }
    return false;
  }

  private Contender firstDependent(Line line) {
    for (Contender thread : roster.dependent) {
      if (thread.claim.line == line) {
        return thread;
      }
    }
    return null;
  }

  /** The threads of a task may depend on each other, so none keeps another from trying. */
  private static boolean isAhead(Contender claimant, Contender self) {
    return claimant != null && claimant.task.compareTo(self.task) < 0;
  }

  /** An attempt that had memory before the claim was made goes on, with its helpers, since its end frees that. */
  private boolean isUnderWay(Contender self, Contender claimant) {
    for (Contender thread : self.task.threads) {
      if (thread.attempts > 0 && thread.since < claimant.claim.since
          && (thread != self || self.hasTaken || self.attempts > 1 || roster.hasNativeBlocks.getAsBoolean())) {
        return true;
      }
    }
    return false;
  }

  private boolean mayPass(Contender claimant, Line line, Contender self, long size, long now) {
    Claim claim = claimant.claim;
    long total = self.task.held.exclusiveBytes(line.budget) + size;
    if (size > 0 && !line.budget.hasRoomFor(size) || !leavesEnough(claimant, line, size, now)
        && claim.places.stream().noneMatch(place -> isBlockedAnyway(claimant, place, self.task, total, now))) {
      return false;
    }
    self.hasPassed = true;
    if (size > 0) {
      self.task.passedClaim = claim.since;
      self.task.bytesAtPassing = total;
    }
    return true;
  }

  private static boolean leavesEnough(Contender claimant, Line line, long size, long now) {
    return claimant.state != State.DEPENDENT
        && claimant.claim.placeIn(line).hasSurplusFor(size, claimant.claim.bytes(claimant, line, now));
  }

  private boolean isBlockedAnyway(Contender claimant, Claim.Place place, Standing newcomer, long size, long now) {
    Budget budget = place.line.budget;
    if (claimant.state == State.RUNNING && claimant.isAllocating && (budget.leavingBytes > FAR_RATIO * size
        || claimant.claim.isBeingServed(now) && claimant.claim.wanted > FAR_RATIO * size)) {
      return true;
    }
    long visit = roster.tick();
    long withoutNewcomers = budget.available();
    boolean isBlocked = false;
    for (Contender thread : roster.running) {
      Standing task = thread.task;
      // In a crowd, most hold nothing yet.
      boolean mayMatter = !isBlocked || task.held.bytes(budget) > 0;
      if (mayMatter && thread != claimant && task.lastVisit != visit && !isOnlyTrying(thread, now)
          && roster.mayFreeFor(thread, claimant, budget, now)) {
        task.lastVisit = visit;
        boolean blocks = task != newcomer
            && (isEarlier(task, claimant) || weight(thread, budget, claimant) > SIZE_RATIO * size);
        isBlocked |= blocks;
        withoutNewcomers += blocks ? 0 : task.held.exclusiveBytes(budget);
      }
    }
    long claimed = claimant.claim.bytes(claimant, place.line, now);
    return (withoutNewcomers < budget.counted(claimed) || withoutNewcomers <= place.tooLittle)
        && (isBlocked || isBlockedFromAnotherLine(claimant, place.line, newcomer));
  }

  /** By a holder that it must wait for, and that waits for another budget. */
  private boolean isBlockedFromAnotherLine(Contender claimant, Line line, Standing newcomer) {
    return roster.lines.stream().filter(other -> other != line).flatMap(other -> other.stopped.stream())
        .filter(thread -> thread != claimant && thread.task != newcomer && thread.task.held.bytes(line.budget) > 0)
        .anyMatch(thread -> claimant.state == State.DEPENDENT ? isEarlier(thread.task, claimant)
            : thread.compareTo(claimant) < 0 && thread.isAllocating && thread.hasTaken);
  }

  /** A waiting thread runs for a moment when it tries again, and so does one that waits for it. That is no work. */
  private static boolean isOnlyTrying(Contender thread, long now) {
    Claim claim = thread.claim;
    return thread.awaited != null && thread.task.threads.size() > 1 || thread.isAllocating && claim.wanted > 0
        && !claim.line.budget.hasRoomFor(claim.bytes(thread, claim.line, now));
  }

  private static boolean isEarlier(Standing task, Contender claimant) {
    long since = claimant.claim.since;
    return task.compareTo(claimant.task) <= 0 || (task.attempts > 0
        ? task.threads.stream().anyMatch(thread -> thread.attempts > 0 && thread.since < since)
        : task.threads.stream().allMatch(thread -> thread.since < since));
  }

  /** A task that has grown since it went ahead must not let larger ones follow. */
  private static long weight(Contender thread, Budget budget, Contender claimant) {
    Standing task = thread.task;
    long bytes = task.held.exclusiveBytes(budget) + thread.requestBytes;
    return task.passedClaim == claimant.claim.since ? Math.min(bytes, task.bytesAtPassing) : bytes;
  }
}
