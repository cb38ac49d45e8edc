package rmmrs.spill;

import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.CancellationException;
import java.util.function.BooleanSupplier;
import rmmrs.spill.Contender.State;

/** Every task's threads by state, and which of them can be expected to free memory. The arbiter guards this. */
final class Roster {
  final Set<Standing> tasks = new HashSet<>();
  final Set<Contender> running = new LinkedHashSet<>();
  final TreeSet<Contender> dependent = new TreeSet<>();
  /** Those with claims. */
  final Set<Line> lines = new LinkedHashSet<>();
  final long waitNanos;
  /** Whether native libraries hold any memory. Nobody knows for which task. */
  final BooleanSupplier hasNativeBlocks;

  int stopped;
  long completions;
  private long clock;

  Roster(long waitNanos, BooleanSupplier hasNativeBlocks) {
    this.waitNanos = waitNanos;
    this.hasNativeBlocks = hasNativeBlocks;
  }

  /** Orders joins, attempts and claims. */
  long tick() {
    return ++clock;
  }

  void join(Contender thread) {
    thread.number = tick();
    thread.since = thread.number;
    thread.state = State.RUNNING;
    thread.task.threads.add(thread);
    tasks.add(thread.task);
    running.add(thread);
  }

  void leave(Contender thread) {
    dropClaims(thread);
    running.remove(thread);
    thread.state = State.LEFT;
    thread.task.lastEvent = System.nanoTime();
    thread.task.threads.remove(thread);
    if (thread.task.threads.isEmpty()) {
      tasks.remove(thread.task);
    }
  }

  void complete(Contender thread) {
    completions++;
    thread.completions++;
    thread.task.completions++;
    thread.task.lastEvent = System.nanoTime();
    for (Holdings.Share share : thread.task.held.shares()) {
      Line line = share.budget.line;
      line.lastCompletion = thread.hasPassed ? line.lastCompletion : thread.task.lastEvent;
    }
  }

  /** For a running thread. */
  void claim(Contender thread, Line line, long size) {
    requireJoined(thread);
    Claim claim = thread.claim;
    if (!claim.isShort()) {
      thread.task.lastEvent = System.nanoTime();
    }
    if (claim.line != line) {
      claim.triedAt = -1;
      claim.confirmedAt = -1;
    }
    if (claim.placeIn(line) == null) {
      line.contendedSince = line.isContended ? line.contendedSince : System.nanoTime();
      claim.places.add(new Claim.Place(line));
      lines.add(line);
      line.claims.add(thread);
      line.isContended = true;
    }
    claim.line = line;
    claim.wanted = size;
    claim.since = claim.since == 0 ? tick() : claim.since;
  }

  void dropClaims(Contender thread) {
    Claim claim = thread.claim;
    claim.reserves = false;
    claim.endRequest();
    for (int index = claim.places.size() - 1; index >= 0; index--) {
      Line line = claim.places.remove(index).line;
      line.claims.remove(thread);
      line.head = line.head == thread ? null : line.head;
      if (line.claims.isEmpty()) {
        lines.remove(line);
        line.isContended = false;
      }
    }
  }

  /** For a running thread that has made its claim. */
  void stop(Contender thread, State state) {
    thread.state = state;
    running.remove(thread);
    stopped++;
    thread.task.stoppedThreads++;
    thread.refusal = null;
    thread.noteActivity();
    thread.task.overlookChanges();
    enqueue(thread);
  }

  void resume(Contender thread) {
    running.add(thread);
    dequeue(thread);
    thread.state = State.RUNNING;
    stopped--;
    thread.task.stoppedThreads--;
    thread.noteActivity();
  }

  void setPriority(Standing task, int priority) {
    for (Contender thread : task.threads) {
      dequeue(thread);
      thread.claim.places.forEach(place -> place.line.claims.remove(thread));
    }
    task.priority = priority;
    for (Contender thread : task.threads) {
      enqueue(thread);
      thread.claim.places.forEach(place -> place.line.claims.add(thread));
    }
  }

  /** Whether a running thread goes on by itself, so that a waiting one need not roll back. */
  boolean isActive(Contender thread, Line line, long now) {
    return !isSilent(thread, line, now) && !thread.mayWaitForOwnTask(now, waitNanos);
  }

  /** Whether a running thread may yet free memory for one that has a claim. */
  boolean mayFreeFor(Contender thread, Contender claimant, Budget budget, long now) {
    if (!thread.mayHoldMemoryOf(budget)) {
      return false;
    } else if (claimant.state != State.DEPENDENT) {
      return isActive(thread, budget.line, now);
    }
    // An inner block that gives up only makes the outer one roll back.
    boolean waitsForOwnTask =
        claimant.attempts > 0 ? thread.mayWaitForOwnTask(now, waitNanos) : thread.waitsForOwnTask(now, waitNanos);
    // A silent holder is given up on only when no work at all has been completed for the whole limit.
    return !waitsForOwnTask && (!isSilent(thread, budget.line, now) || now - budget.line.lastCompletion < waitNanos);
  }

  boolean mayAnyFreeFor(Contender claimant, long now) {
    for (Contender thread : running) {
      if (mayFreeFor(thread, claimant, claimant.claim.line.budget, now)) {
        return true;
      }
    }
    return false;
  }

  /** Whether the task of a thread that asks for memory may have some already. */
  boolean isHolder(Contender thread) {
    return thread.task.held.bytes() > 0 || thread.task.attempts > (thread.isAllocating ? 1 : 0)
        || thread.isAllocating && hasNativeBlocks.getAsBoolean();
  }

  /** Returns the youngest other stopped thread whose attempt may hold memory that a claim lacks; or null. */
  Contender youngestToRollBackFor(Contender claimant) {
    Budget budget = claimant.claim.line.budget;
    boolean mayAllHold = budget.isPool && hasNativeBlocks.getAsBoolean();
    Contender youngest = null;
    for (Line line : lines) {
      for (Contender thread : line.stopped.descendingSet()) {
        if (thread != claimant && thread.isAllocating
            && (mayAllHold || thread.hasTaken && thread.task.held.bytes(budget) > 0)) {
          youngest = youngest == null || thread.compareTo(youngest) > 0 ? thread : youngest;
          break;
        }
      }
    }
    return youngest;
  }

  long heldByOthers(Contender self, Budget budget) {
    return tasks.stream().filter(task -> task != self.task).mapToLong(task -> task.held.bytes(budget)).sum();
  }

  static void requireJoined(Contender self) {
    if (self.state == State.LEFT) {
      throw new CancellationException("The task has ended");
    }
  }

  private boolean isSilent(Contender thread, Line line, long now) {
    long since =
        thread.thread == null ? Contender.later(line.contendedSince, line.lastCompletion) : line.contendedSince;
    return thread.isPresumedBlocked(now, since, waitNanos);
  }

  private void enqueue(Contender thread) {
    if (thread.state == State.DEPENDENT) {
      dependent.add(thread);
    } else if (thread.state != State.RUNNING) {
      thread.claim.line.stopped.add(thread);
      thread.claim.line.smallestFirst.add(thread);
    }
  }

  private void dequeue(Contender thread) {
    if (thread.state == State.DEPENDENT) {
      dependent.remove(thread);
    } else if (thread.state != State.RUNNING) {
      thread.claim.line.stopped.remove(thread);
      thread.claim.line.smallestFirst.remove(thread);
    }
  }
}
