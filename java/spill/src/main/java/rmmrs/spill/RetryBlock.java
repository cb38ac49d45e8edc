package rmmrs.spill;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import org.slf4j.LoggerFactory;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.leaks.LeakSearch;
import rmmrs.internal.spill.SpillSupport;
import rmmrs.spill.MemoryTask.Block;
import rmmrs.spill.MemoryTask.Step;

/** One call of {@link MemoryTask#retry}: attempts, rollbacks and splits. */
final class RetryBlock {
  /** Halving brings any size down to one byte before this. */
  private static final int DEEPEST_SPLIT = 64;
  private static final int MOST_RETRIES_AFTER_SPILLS = 8;

  private final TaskThread self;
  private final Arbiter arbiter;
  private final Budget pool;
  private final Tally tally;
  /** Whether the work around this block was short of memory. Only this thread changes that. */
  private final boolean enclosingShortage;
  /** Set if this block runs while the enclosing attempt unwinds. */
  private final Refusal enclosingRefusal;
  /** What ended the last attempt that failed for want of memory. */
  private Throwable failure;
  private Dependents.AttemptStart attemptStart;
  private long departuresAtStart;

  RetryBlock(TaskThread self) {
    this.self = self;
    arbiter = self.task.store.arbiter;
    pool = self.task.store.budgets.pool;
    tally = self.task.store.tally;
    enclosingShortage = self.contender.claim.isShort();
    enclosingRefusal = self.refusal;
  }

  <R, E extends Exception> R runWhole(Block<R, E> work) throws E {
    return this.<Object, R, E>runInPieces(null, null, unused -> work.run()).get(0);
  }

  <T, R, E extends Exception> List<R> runInPieces(T input, Step<T, List<T>, E> splitter, Step<T, R, E> work) throws E {
    List<R> results = new ArrayList<>();
    boolean completed = false;
    self.blocks++;
    try {
      run(input, 0, splitter, work, results);
      completed = true;
      return results;
    } finally {
      if (!completed) {
        results.forEach(RetryBlock::closeIfCloseable);
        arbiter.endWork(self.contender, enclosingShortage, false);
      }
      if (--self.blocks == 0) {
        self.heldAtFailure = Collections.emptyList();
        if (self.task.hasEnded()) {
          self.task.finishEnding();
        }
      }
    }
  }

  private <T, R, E extends Exception> void run(
      T piece, int depth, Step<T, List<T>, E> splitter, Step<T, R, E> work, List<R> results) throws E {
    // Rolling back alone helps when the task's own pins or fragments were in the way. After a split they were not.
    boolean rolledBackAlone = depth > 0;
    boolean splittable = splitter != null && depth < DEEPEST_SPLIT;
    int retriesAfterSpills = 0;
    long leakedBytes = LeakSearch.FREED_BYTES.get();
    LeakSearch leaks = null;
    Refusal refusal = null;
    while ((refusal = attempt(piece, work, results, refusal != null, rolledBackAlone)) != null) {
      if (refusal == Refusal.TOO_LARGE || refusal == Refusal.ALONE && rolledBackAlone) {
        List<T> pieces = splittable ? split(piece, splitter) : Collections.emptyList();
        if (!pieces.isEmpty()) {
          runEach(pieces, depth + 1, splitter, work, results);
          return;
        }
        splittable = false;
        // It may have placed its blocks around idle buffers that have left since.
        boolean isRoomier = self.contender.claim.hadEnoughBytes && pool.departures != departuresAtStart
            && retriesAfterSpills++ < MOST_RETRIES_AFTER_SPILLS;
        if (refusal == Refusal.TOO_LARGE || !isRoomier && !arbiter.awaitOtherHolders(self.contender, attemptStart)) {
          if (runWithOverflow(piece, work, results)) {
            break;
          }
          leaks = leaks == null ? SpillSupport.get().searchForLeaks(leakedBytes) : leaks;
          if (self.isInRetryBlock() || refusal == Refusal.TOO_LARGE || !leaks.findsRoom(self.refusedBytes)) {
            throw exhausted(refusal, depth, leaks);
          }
        }
      }
      rolledBackAlone |= refusal == Refusal.ALONE;
      count(Tally.Count.RETRIES);
    }
    arbiter.endWork(self.contender, enclosingShortage, true);
  }

  /** Returns whether the work is done. An enclosing block would first roll back or split, so it decides instead. */
  private <T, R, E extends Exception> boolean runWithOverflow(T piece, Step<T, R, E> work, List<R> results) throws E {
    SpillSupport support = SpillSupport.get();
    if (self.isInRetryBlock() || self.refusedBy != pool || support.overflowedBytes() < 0) {
      return false;
    }
    LastResorts lastResorts = self.task.store.lastResorts;
    // From the first failure. Work that is too large for all of the overflow must not wait as long as others use it.
    Deadline deadline = null;
    self.isLastResort = true;
    try {
      while (true) {
        count(Tally.Count.RETRIES);
        arbiter.noteShortage(self.contender, self.refusedBytes);
        long before = support.overflowedBytes();
        boolean[] hadCompany = {false};
        Refusal refusal = attempt(piece, input -> {
          LastResorts.Attempt ticket = lastResorts.begin(self.task);
          try {
            return work.apply(input);
          } finally {
            hadCompany[0] = lastResorts.end(ticket);
          }
        }, results, true, true);
        if (refusal == null) {
          return true;
        }
        // What is left after the rollback is that of other work, which may end.
        boolean isCrowded = before > 0 || support.overflowedBytes() > 0;
        deadline = deadline == null ? new Deadline(self.task.store.waitNanos) : deadline;
        if (refusal == Refusal.YIELD) {
          continue;
        } else if (deadline.hasPassed()) {
          return false;
        } else if (hadCompany[0]) {
          lastResorts.awaitOthers(self, deadline);
        } else if (!isCrowded || !arbiter.awaitOtherHolders(self.contender, attemptStart)) {
          return false;
        }
      }
    } finally {
      self.isLastResort = false;
    }
  }

  private <T, R, E extends Exception> void runEach(
      List<T> pieces, int depth, Step<T, List<T>, E> splitter, Step<T, R, E> work, List<R> results) throws E {
    count(Tally.Count.SPLITS);
    int next = 0;
    try {
      for (; next < pieces.size(); next++) {
        T piece = pieces.get(next);
        run(piece, depth, splitter, work, results);
        if (results.get(results.size() - 1) != piece) {
          closeIfCloseable(piece);
        }
      }
    } finally {
      pieces.subList(next, pieces.size()).forEach(RetryBlock::closeIfCloseable);
    }
  }

  /** Returns null once the work's result has been added. */
  private <T, R, E extends Exception> Refusal attempt(
      T piece, Step<T, R, E> work, List<R> results, boolean isRepeat, boolean mayBeTheLast) throws E {
    self.task.requireInTime();
    Deadline.requireTaskOf(self);
    attemptStart = arbiter.beginAttempt(self.contender, isRepeat, mayBeTheLast);
    departuresAtStart = pool.departures;
    self.refusal = null;
    boolean enclosingMayGiveUp = self.mayGiveUp;
    self.mayGiveUp = mayBeTheLast;
    boolean enclosingHasTaken = self.contender.attempts > 1 && self.contender.hasTaken;
    self.contender.hasTaken = false;
    try {
      results.add(work.apply(piece));
      enclosingHasTaken |= self.contender.hasTaken;
      self.refusal = enclosingRefusal;
      return null;
    } catch (Exception | OutOfMemoryError thrown) {
      DeviceMemoryExhaustedException inner = DeviceMemoryExhaustedException.ofTaskIn(thrown, self.task);
      if (inner != null && (self.refusal == null || self.refusal == inner.refusal)) {
        self.refusal = inner.refusal;
        self.refusedBy = inner.refusedBy;
        if (inner.refusal == Refusal.ALONE) {
          arbiter.noteInnerFailure(self.contender, inner.refusedBy);
        }
      }
      // Without a refusal, this is a full heap or an ordinary failure.
      if (self.refusal == null || DeviceMemoryExhaustedException.explanationIn(thrown) == null) {
        throw thrown;
      }
      failure = thrown;
      return self.refusal;
    } finally {
      self.mayGiveUp = enclosingMayGiveUp;
      self.contender.hasTaken = enclosingHasTaken;
      arbiter.endAttempt(self.contender);
    }
  }

  /** Returns no pieces if there would be fewer than two. */
  private <T, E extends Exception> List<T> split(T piece, Step<T, List<T>, E> splitter) throws E {
    List<T> pieces = new RetryBlock(self).<List<T>, E>runWhole(() -> splitter.apply(piece));
    if (pieces != null && pieces.size() >= 2) {
      return new ArrayList<>(pieces);
    }
    if (pieces != null) {
      pieces.stream().filter(copy -> copy != piece).forEach(RetryBlock::closeIfCloseable);
    }
    return Collections.emptyList();
  }

  /** Leaves the refusal set, so that an enclosing block rolls back or splits in its turn. */
  private RuntimeException exhausted(Refusal refusal, int depth, LeakSearch leaks) {
    self.refusal = refusal;
    if (self.failedWrite != null && !self.isInRetryBlock()) {
      return self.failedWrite;
    }
    String why = depth == 0 ? "cannot be split" : "was split " + depth + " time(s) and cannot be split further";
    String message = "The work of " + self.task + " does not fit in device memory; it " + why + ". "
        + DeviceMemoryExhaustedException.explanationIn(failure);
    if (!self.isInRetryBlock()) {
      message = SpillSupport.get().reportFailure(message + leaks.remark(), self.refusedBytes, self.heldAtFailure);
    }
    return new DeviceMemoryExhaustedException(message, failure, self.task, refusal, self.refusedBy);
  }

  private void count(Tally.Count outcome) {
    tally.add(outcome, 1);
    FlightEvents.record(FlightEvents.Kind.RETRY, self.task.name, self.refusedBytes, outcome == Tally.Count.SPLITS);
  }

  private static void closeIfCloseable(Object value) {
    try {
      if (value instanceof AutoCloseable) {
        ((AutoCloseable) value).close();
      }
    } catch (Exception e) {
      LoggerFactory.getLogger(MemoryTask.class).warn("Could not close the piece or result {}", value, e);
    }
  }
}
