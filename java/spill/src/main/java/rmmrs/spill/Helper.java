package rmmrs.spill;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;

/** Work of a task on another thread. A thread of that task that waits for the result says so to the arbiter. */
final class Helper<R> extends FutureTask<R> {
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
