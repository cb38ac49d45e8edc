package rmmrs.spill;

import java.util.Comparator;
import java.util.TreeSet;

/** The threads that are short of one {@link Budget}. The arbiter guards this. */
final class Line {
  final Budget budget;
  /** Those whose present work has run short here, in the order of precedence. */
  final TreeSet<Contender> claims = new TreeSet<>();
  /** Whether there are any. If not, an allocation or a free need not ask the arbiter. */
  volatile boolean isContended;
  /** Those that wait or are parked here, in the same order. */
  final TreeSet<Contender> stopped = new TreeSet<>();
  final TreeSet<Contender> smallestFirst = new TreeSet<>(
      Comparator.comparingLong((Contender thread) -> thread.claim.wanted).thenComparing(Comparator.naturalOrder()));

  /** Advances whenever memory may have become available. A failure counts only if it is from the current epoch. */
  long epoch;
  /** Since when some thread has been short here without a break. */
  long contendedSince;
  /** Of a task that uses the budget. Work that has gone ahead of a claim does not count, since it need never end. */
  long lastCompletion = System.nanoTime() - Long.MAX_VALUE / 4;
  /** The one whose allocation is the first here, and since when. */
  Contender head;
  long headSince;

  Line(Budget budget) {
    this.budget = budget;
  }

  /** Those that are woken pass the turn on, so the cost does not grow with the line. It allocates nothing. */
  void wakeFirstAndSmallest() {
    if (!stopped.isEmpty()) {
      stopped.first().wake();
      smallestFirst.first().wake();
    }
  }
}
