package rmmrs.cudf;

import java.util.LinkedHashSet;
import java.util.Set;

/**
 * When a task of spark-rapids overflows.
 *
 * <p>A task that is short of memory first waits for the others, and then rolls back. Once all have, one is told to split
 * its work. That may be impossible or fail in its turn, and nothing tells beforehand, so the task overflows instead. Its
 * stage is then known not to fit even alone, and the stage's other tasks overflow without waiting or rolling back.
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
    private boolean isOversized;
    /** Whether overflow has had its chance: it has been refused, or has taken the place of a split. */
    private boolean hasTried;
    /** What the count of overflows would be if no other task had had any since then. */
    private long overflowsIfAlone;

    private Task(long id, Integer stage, long overflows) {
      this.id = id;
      this.stage = stage;
      overflowsIfAlone = overflows;
    }
  }

  /** The stage is null for a thread that is in none. */
  synchronized Task start(long id, Integer stage) {
    return new Task(id, stage, overflows);
  }

  synchronized boolean mayOverflow(Task task) {
    return task.isOversized || oversizedStages.contains(task.stage);
  }

  /** A request counts as having overflowed as soon as it may, and is noted again if it could not. */
  synchronized void noteOutcome(Task task, boolean hasOverflowed) {
    overflows += hasOverflowed ? 1 : -1;
    task.overflowsIfAlone += hasOverflowed ? 1 : -1;
    task.hasTried |= !hasOverflowed;
  }

  /** Where overflow has not been enough, another try helps only if others had it, since they have now rolled back. */
  synchronized boolean overflowsInsteadOfSplitting(Task task) {
    if (task.hasTried && overflows == task.overflowsIfAlone) {
      return false;
    }
    task.hasTried = true;
    task.isOversized = true;
    task.overflowsIfAlone = overflows;
    if (task.stage != null && oversizedStages.add(task.stage) && oversizedStages.size() > STAGES_REMEMBERED) {
      oversizedStages.remove(oversizedStages.iterator().next());
    }
    return true;
  }
}
