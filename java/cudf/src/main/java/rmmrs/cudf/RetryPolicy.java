package rmmrs.cudf;

import java.util.LinkedHashSet;
import java.util.Set;
import java.util.function.ToLongFunction;

/**
 * When a task of spark-rapids overflows.
 *
 * <p>A task that is short of memory first waits for the others, and then rolls back. Once all have, one is told to
 * split its work. That may be impossible or fail in its turn, and nothing tells beforehand, so the task overflows
 * instead. Its stage is then known not to fit even alone, and the stage's other tasks overflow without waiting.
 *
 * <p>Work that was not split gives larger batches to the steps after it. Had it been halved until it fitted the pool,
 * and had a later step fitted too, then that step needs less than twice what the whole work does. So work that could be
 * split stays whole only while it needs at most half of the pool and the overflow together.
 */
final class RetryPolicy {
  private static final int STAGES_REMEMBERED = 256;

  /** What becomes of work that could be split. A task that Spark runs again takes the next of these. */
  private enum Splitting { WHERE_WHOLE_IS_RISKY, LAST, FIRST }

  private final ToLongFunction<String> figures;
  private final Set<Integer> oversizedStages = new LinkedHashSet<>();
  /** The requests that have overflowed. */
  private long overflows;

  /** What one thread has done for one task. */
  static final class Task {
    final long id;
    private final Integer stage;
    private final Splitting splitting;
    private boolean isOversized;
    /** What the count of overflows would be if no other task had had any since this one was last told to split. */
    private long overflowsIfAlone;

    /** The stage is null for a thread that is in none. */
    Task(long id, Integer stage, int attempt) {
      this.id = id;
      this.stage = stage;
      splitting = Splitting.values()[attempt % Splitting.values().length];
    }
  }

  RetryPolicy(ToLongFunction<String> figures) {
    this.figures = figures;
  }

  boolean mayOverflow(Task task, boolean canSplit, long size) {
    return isOversized(task) && (!canSplit || size <= roomForWholeWork(task) - figures.applyAsLong("overflowBytes"));
  }

  /** A request counts as having overflowed as soon as it may, and is noted again if it could not. */
  synchronized void noteOutcome(Task task, boolean hasOverflowed) {
    overflows += hasOverflowed ? 1 : -1;
    task.overflowsIfAlone += hasOverflowed ? 1 : -1;
  }

  boolean overflowsInsteadOfSplitting(Task task, boolean canSplit) {
    return (canSplit ? roomForWholeWork(task) : figures.applyAsLong("overflowLimitBytes")) > 0 && takeTry(task);
  }

  private synchronized boolean isOversized(Task task) {
    return task.isOversized || oversizedStages.contains(task.stage);
  }

  /** Each task gets one try. A further one helps only if others have overflowed since, as they have now rolled back. */
  private synchronized boolean takeTry(Task task) {
    if (task.isOversized && overflows == task.overflowsIfAlone) {
      return false;
    }
    task.isOversized = true;
    task.overflowsIfAlone = overflows;
    if (task.stage != null && oversizedStages.add(task.stage) && oversizedStages.size() > STAGES_REMEMBERED) {
      oversizedStages.remove(oversizedStages.iterator().next());
    }
    return true;
  }

  /** How much may be on the host for work that could be split. */
  private long roomForWholeWork(Task task) {
    long limit = task.splitting == Splitting.FIRST ? 0 : figures.applyAsLong("overflowLimitBytes");
    return task.splitting == Splitting.LAST ? limit : (limit - figures.applyAsLong("poolMaximumBytes")) / 2;
  }
}
