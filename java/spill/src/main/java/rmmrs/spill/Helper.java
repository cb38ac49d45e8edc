package rmmrs.spill;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Work of a task on another thread. A thread of that task that waits for the result says so to the arbiter. */
final class Helper<R> extends FutureTask<R> {
  private static final long LONGEST_QUEUEING_MILLIS = 100;

  private final MemoryTask task;
  private final HelperWait wait;

  Helper(MemoryTask task, Callable<R> work, HelperWait wait) {
    super(() -> runIn(task, work, wait));
    this.task = task;
    this.wait = wait;
  }

  @Override
  public R get() throws InterruptedException, ExecutionException {
    HelperWait enclosing = TaskThread.declare(task, wait);
    try {
      runIfStuckInTheQueue();
      return super.get();
    } finally {
      TaskThread.declare(task, enclosing);
    }
  }

  @Override
  public R get(long timeout, TimeUnit unit) throws InterruptedException, ExecutionException, TimeoutException {
    HelperWait enclosing = TaskThread.declare(task, wait);
    try {
      return super.get(timeout, unit);
    } finally {
      TaskThread.declare(task, enclosing);
    }
  }

  /** A cancellation ends the wait while the work may go on. */
  @Override
  protected void done() {
    wait.phase = HelperWait.Phase.DONE;
  }

  /** The executor's threads may all be waiting for the memory that this one holds. */
  private void runIfStuckInTheQueue() throws InterruptedException, ExecutionException {
    TaskThread self = TaskThread.lastKnown();
    while (self != null && self.task == task && wait.phase == HelperWait.Phase.UNKNOWN) {
      try {
        super.get(LONGEST_QUEUEING_MILLIS, TimeUnit.MILLISECONDS);
        return;
      } catch (TimeoutException queued) {
        if ((task.standing.held.bytes() > 0 || self.isInRetryBlock()) && task.store.arbiter.waitingTasks() > 0) {
          TaskThread.declare(task, null);
          // This does nothing if another thread has begun it.
          run();
          TaskThread.declare(task, wait);
        }
      }
    }
  }

  private static <R> R runIn(MemoryTask task, Callable<R> work, HelperWait wait) throws Exception {
    MemoryTask.Membership membership = task.join();
    try {
      wait.phase = HelperWait.Phase.IN_TASK;
      return work.call();
    } finally {
      wait.phase = HelperWait.Phase.DONE;
      membership.close();
    }
  }
}
