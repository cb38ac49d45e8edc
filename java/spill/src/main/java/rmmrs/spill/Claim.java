package rmmrs.spill;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** What one thread's present work has been short of. The arbiter guards this. */
final class Claim {
  /** A native library's allocation that succeeds tells nobody. One that has not failed again after this has. */
  private static final long LAPSE_NANOS = TimeUnit.MILLISECONDS.toNanos(2);

  /** Its place in one line, with what its request has found out there. */
  static final class Place {
    /** After this many failures in spite of enough bytes, it is where others' blocks lie that is in the way. */
    private static final int MISSES_PER_STEP = 16;
    private static final int MOST_STEPS = 5;
    private static final int PARTS_IN_FIRST_MARGIN = 8;

    final Line line;
    /** The most that has been available when nothing was left to spill for it. */
    long tooLittle = -1;
    private int misses;
    private long mostAvailable;

    Place(Line line) {
      this.line = line;
    }

    /** Failures with far less memory say little about the present. */
    void noteFailure(long size) {
      long available = line.budget.available();
      if (available - mostAvailable > size / PARTS_IN_FIRST_MARGIN) {
        misses = Math.min(misses, MISSES_PER_STEP);
        mostAvailable = available;
      }
      misses += available >= line.budget.counted(size) ? 1 : 0;
    }

    boolean trustsBytes() {
      return misses < MISSES_PER_STEP;
    }

    void distrustBytes() {
      misses = MOST_STEPS * MISSES_PER_STEP;
      mostAvailable = line.budget.limit();
    }

    /** Whether a request leaves enough for the claim, and a margin that doubles as the claim keeps failing. */
    boolean hasSurplusFor(long size, long claimed) {
      int steps = misses / MISSES_PER_STEP;
      long margin = steps == 0 ? 0 : claimed / PARTS_IN_FIRST_MARGIN << steps - 1;
      return steps < MOST_STEPS && (steps == 0 || size <= claimed / Backfill.FAR_RATIO)
          && line.budget.hasRoomFor(claimed + margin + size);
    }
  }

  final List<Place> places = new ArrayList<>(1);
  /** Where it was last short, or null. */
  Line line;
  /** The arbiter's clock when it began to wait for what it now lacks, or 0. */
  long since;
  /** The size of the request that it waits for. */
  long wanted;
  /** If so, only its next failure or the end of the work tells that it has been served. */
  boolean isForNativeRequest;
  /** What its task would have held with the request that was last refused. */
  long needed;
  Budget neededOf;
  /** How many attempts were under way then. */
  int depth;
  /** The {@link #since} of the claim that it last rolled back for. */
  long yieldedTo;
  /** Whether the memory that its task lacks of that is kept for it, even before it asks. */
  boolean reserves;

  // Of the last time that it failed alone.
  /** Whether the pool had enough bytes, so that another placement might fit. */
  boolean hadEnoughBytes;
  boolean hasDepended;
  long othersHeld;
  long ownHeld;
  long othersCompleted;

  /** Whether the allocator has its request now, and since when. */
  private boolean isTrying;
  private long tryStart;
  private long longestFailedTry;
  /** The line's epoch when it last went to try its allocation again. */
  long triedAt = -1;
  /** The epoch in which it has tried once more after seeing everyone stuck. */
  long confirmedAt = -1;

  boolean isShort() {
    return !places.isEmpty();
  }

  /** Returns null if it has none there. */
  Place placeIn(Line wantedLine) {
    for (int index = 0; index < places.size(); index++) {
      if (places.get(index).line == wantedLine) {
        return places.get(index);
      }
    }
    return null;
  }

  /** That in the line where it was last short. */
  Place place() {
    return placeIn(line);
  }

  long lacking(Contender thread) {
    return needed == 0 ? 0 : Math.max(0, needed - thread.task.held.bytes(neededOf));
  }

  /** Returns what younger tasks must leave to its thread in a line. */
  long bytes(Contender thread, Line where, long now) {
    if (thread.charged == where.budget) {
      return 0;
    }
    boolean isAsking = thread.state != Contender.State.RUNNING || thread.isAllocating
        || now - thread.lastActivity() < LAPSE_NANOS;
    return Math.max(isAsking ? wanted : 0, reserves ? lacking(thread) : 0);
  }

  void beginTry() {
    isTrying = true;
    tryStart = System.nanoTime();
  }

  void noteFailedTry() {
    longestFailedTry = Math.max(longestFailedTry, isTrying ? System.nanoTime() - tryStart : 0);
    isTrying = false;
  }

  /** A try that takes far longer than any that has failed has its memory, and is mapping it. */
  boolean isBeingServed(long now) {
    return isTrying && now - tryStart > LAPSE_NANOS + 2 * longestFailedTry;
  }

  /** Its request has been served, or given up. */
  void endRequest() {
    wanted = 0;
    isForNativeRequest = false;
    isTrying = false;
    longestFailedTry = 0;
    triedAt = -1;
    confirmedAt = -1;
    if (line != null && line.head != null && line.head.claim == this) {
      line.head = null;
    }
    since = reserves ? since : 0;
    for (int index = 0; index < places.size(); index++) {
      Place place = places.get(index);
      place.misses = reserves && hadEnoughBytes ? place.misses : 0;
      place.mostAvailable = reserves ? place.mostAvailable : 0;
      place.tooLittle = reserves ? place.tooLittle : -1;
    }
  }
}
