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
 * <p>Work that was not split gives larger batches to the steps after it, which might have fitted after a split. So work
 * that could be split stays whole only while the overflow alone could hold several times what it needs.
 */
final class RetryPolicy {
  private static final int STAGES_REMEMBERED = 256;
  /** Where a step's memory is in proportion to its batch, and splits are in halves, 2 would do. */
  private static final int MARGIN = 4;
  /** Work that can be split has something better to do than to try again and again. */
  private static final int MOST_TRIES_BEFORE_A_SPLIT = 8;

  private final ToLongFunction<String> figures;
  private final Set<Integer> oversizedStages = new LinkedHashSet<>();
  /** The requests that this policy has let overflow, less those that then could not. */
  private long overflows;

  /** What one thread has done for one task. */
  static final class Task {
    final long id;
    private final Integer stage;
    private final int attempt;
    /** How often it has overflowed in place of a split. */
    private int tries;
    /** What the count of overflows would be if no other task had had any since this one's last try began. */
    private long overflowsIfAlone;

    /** The stage is null for a thread that is in none. */
    Task(long id, Integer stage, int attempt) {
      this.id = id;
      this.stage = stage;
      this.attempt = attempt;
    }
  }

  RetryPolicy(ToLongFunction<String> figures) {
    this.figures = figures;
  }

  /** If it lets a request overflow and that cannot, {@link #noteRefusal} must follow. */
  boolean letsOverflow(Task task, boolean canSplit, long size) {
    boolean lets =
        isOversized(task) && (!canSplit || size <= roomForWholeWork(task) - figures.applyAsLong("overflowBytes"));
    count(task, lets ? 1 : 0);
    return lets;
  }

  void noteRefusal(Task task) {
    count(task, -1);
  }

  boolean overflowsInsteadOfSplitting(Task task, boolean canSplit) {
    return canSplit ? task.tries < MOST_TRIES_BEFORE_A_SPLIT && roomForWholeWork(task) > 0 && takeTry(task)
        : figures.applyAsLong("overflowLimitBytes") > 0 && takeTry(task);
  }

  private synchronized void count(Task task, int change) {
    overflows += change;
    task.overflowsIfAlone += change;
  }

  private synchronized boolean isOversized(Task task) {
    return task.tries > 0 || oversizedStages.contains(task.stage);
  }

  /** Each task gets one try. A further one helps only if others have overflowed since, as they have now rolled back. */
  private synchronized boolean takeTry(Task task) {
    if (task.tries > 0 && overflows == task.overflowsIfAlone) {
      return false;
    }
    task.tries++;
    task.overflowsIfAlone = overflows;
    if (task.stage != null && oversizedStages.add(task.stage) && oversizedStages.size() > STAGES_REMEMBERED) {
      oversizedStages.remove(oversizedStages.iterator().next());
    }
    return true;
  }

  /** How much may be on the host for work that could be split. A task that Spark runs again tries another way. */
  private long roomForWholeWork(Task task) {
    long limit = figures.applyAsLong("overflowLimitBytes");
    long safe = limit / MARGIN - figures.applyAsLong("poolMaximumBytes");
    long[] byAttempt = safe > 0 ? new long[] {safe, 0, limit} : new long[] {0, limit};
    return byAttempt[task.attempt % byAttempt.length];
  }
}
