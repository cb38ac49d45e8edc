package rmmrs.spill;

import ai.rapids.cudf.Rmm;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;

/** The pool has 100 units. Unless a test is about the wait limit, that is far beyond the test's own. */
abstract class TaskTest extends SpillingTest {
  static final long UNIT = KIB;

  interface Job {
    void run(MemoryTask task) throws Exception;
  }

  void install() {
    install(100 * UNIT, options(GIB).withWaitLimit(Duration.ofHours(1)));
  }

  /** Returns once the task is open, so that tasks are as old as the order of these calls. */
  FutureTask<TaskReport> start(Job job) throws InterruptedException {
    CountDownLatch opened = new CountDownLatch(1);
    FutureTask<TaskReport> report = inBackground(() -> {
      try (MemoryTask task = store.openTask("background")) {
        opened.countDown();
        job.run(task);
        return task.getReport();
      }
    });
    opened.await();
    return report;
  }

  static long use(long units) {
    Rmm.alloc(units * UNIT).close();
    return units;
  }

  static List<Long> halves(long units) {
    return units < 2 ? null : List.of(units / 2, units - units / 2);
  }

  static void awaitWaiting(int tasks) throws InterruptedException {
    await(() -> gauge("waitingTasks") == tasks);
  }
}
