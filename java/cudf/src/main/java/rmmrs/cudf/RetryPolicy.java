package rmmrs.cudf;

import java.util.LinkedHashSet;
import java.util.Set;

/**
 * When a task of spark-rapids overflows.
 *
 * <p>A task that is short of memory first waits for the others, and then rolls back. Once all have, one is told to
 * split its work. That may be impossible or fail in its turn, and nothing tells beforehand, so the task overflows
 * instead. Its stage is then known not to fit even alone, and the stage's other tasks overflow without waiting.
 *
 * <p>Work that was not split gives larger batches to the steps after it, which may then exceed even the overflow. So
 * every second attempt at a task splits wherever it can.
 */
final class RetryPolicy {
  private static final int STAGES_REMEMBERED = 256;

  private final Set<Integer> oversizedStages = new LinkedHashSet<>();
  /** The requests that have overflowed. */
  private long overflows;

  /** What one thread has done for one task. */
  static final class Task {
    final long id;
    private final Integer stage;
    private final boolean splitsFirst;
    private boolean isOversized;
    private boolean wasRefused;
    /** What the count of overflows would be if no other task had had any since this one was last told to split. */
    private long overflowsIfAlone;

    private Task(long id, Integer stage, boolean splitsFirst) {
      this.id = id;
      this.stage = stage;
      this.splitsFirst = splitsFirst;
    }
  }

  /** The stage is null for a thread that is in none. */
  Task start(long id, Integer stage, int attempt) {
    return new Task(id, stage, attempt % 2 == 1);
  }

  synchronized boolean mayOverflow(Task task, boolean canSplit) {
    return task.splitsFirst ? task.isOversized && !canSplit : task.isOversized || oversizedStages.contains(task.stage);
  }

  /** A request counts as having overflowed as soon as it may, and is noted again if it could not. */
  synchronized void noteOutcome(Task task, boolean hasOverflowed) {
    overflows += hasOverflowed ? 1 : -1;
    task.overflowsIfAlone += hasOverflowed ? 1 : -1;
    task.wasRefused |= !hasOverflowed;
  }

  /**
   * Each task gets one try, unless overflow has never served anyone. A further try helps only if others have had it
   * since, because they have now rolled back.
   */
  synchronized boolean overflowsInsteadOfSplitting(Task task, boolean canSplit) {
    boolean isHopeless = task.isOversized ? overflows == task.overflowsIfAlone : task.wasRefused && overflows == 0;
    if (isHopeless || task.splitsFirst && canSplit) {
      return false;
    }
    task.isOversized = true;
    task.overflowsIfAlone = overflows;
    if (task.stage != null && oversizedStages.add(task.stage) && oversizedStages.size() > STAGES_REMEMBERED) {
      oversizedStages.remove(oversizedStages.iterator().next());
    }
    return true;
  }
}
