package rmmrs.cudf;

import java.io.IOException;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.apache.spark.util.TaskFailureListener;
import org.slf4j.LoggerFactory;
import rmmrs.cudf.RunningTasks.Task;
import rmmrs.internal.GaugeBean.Operation;
import rmmrs.internal.holders.Dumps;
import rmmrs.internal.holders.Holders;
import rmmrs.internal.spark.StageAccumulator;

/** Adds its stage's peaks to each task's metrics, and the holders to the error of one that runs out of memory. */
final class TaskDiagnosis {
  private final RunningTasks tasks = new RunningTasks();
  private final LiveBlocks blocks;
  private final RapidsSettings settings;
  private final String executor;
  /** Null unless peaks are wanted. */
  private final byte[] accumulators;

  TaskDiagnosis(RapidsSettings settings, String executor, byte[] accumulators) {
    this.settings = settings;
    this.executor = executor;
    this.accumulators = accumulators;
    blocks = new LiveBlocks(tasks, settings.explainsFailures);
    blocks.start();
  }

  void stop() {
    blocks.stop();
  }

  List<Operation> operations() {
    return !settings.explainsFailures ? Collections.emptyList() : Arrays.asList(
        new Operation("describeHolders", "The largest holders", () -> holdersNow().toString()),
        new Operation("dumpLive", "All holders, as collapsed stacks", () -> holdersNow().toCollapsedStacks()));
  }

  /** For the task's own thread, since Spark may run all of a task's listeners on a thread that adds one. */
  void follow(TaskContext context) {
    Task task = tasks.start(context);
    context.addTaskFailureListener((TaskFailureListener) (unused, error) -> explain(task, error));
    // Listeners run in reverse, so this one is the last.
    context.addTaskCompletionListener((TaskCompletionListener) unused -> addPeaks(task));
  }

  /** Spark omits the listeners of a task that fails before it runs. */
  void forget(TaskContext context) {
    tasks.end(context);
  }

  private Holders holdersNow() {
    return blocks.takeCensus().addUp(Seam.figureOfCurrentPool("poolAllocatedBytes"), System.nanoTime(), null);
  }

  private void addPeaks(Task task) {
    long[] peaks = task.stage.peaks();
    try {
      if (accumulators != null && Arrays.stream(peaks).anyMatch(peak -> peak > 0)) {
        StageAccumulator.addToTask(accumulators, peaks);
      }
    } catch (IOException | ClassNotFoundException | RuntimeException e) {
      LoggerFactory.getLogger(CudfPool.class).warn("Could not add the peaks of {} to its metrics", task.name, e);
    }
  }

  /** spark-rapids throws its own error in place of the pool's, so this adds one of a class that every driver has. */
  private void explain(Task task, Throwable error) {
    Refusal refusal = tasks.refusalBehind(task);
    List<Throwable> causes = ExceptionUtils.getThrowableList(error);
    if (refusal == null || causes.stream().noneMatch(TaskDiagnosis::isLackOfGpuMemory)) {
      return;
    }
    long age = TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - refusal.at);
    String text = "rmm-rs on executor " + executor + " last refused this task " + age + " ms before it failed: "
        + refusal.explanation;
    try {
      Holders holders = refusal.census.addUp(refusal.liveBytes, refusal.at, task);
      text += "\n" + holders + (settings.dumpLimit == 0 ? "" : dump(task.stage, refusal, holders));
    } catch (OutOfMemoryError heapFull) {
      text += "\nThe holders are not listed, since the Java heap is full too.";
    }
    Exception note = new Exception(text);
    note.setStackTrace(new StackTraceElement[0]);
    error.addSuppressed(note);
  }

  /** A stage's tasks tend to fail together, and would use up the dumps that a later failure needs. */
  private String dump(RunningTasks.Stage stage, Refusal refusal, Holders holders) {
    synchronized (stage) {
      if (stage.dump != null) {
        return stage.dump + " (at this stage's first failure on this executor)";
      }
      stage.dump = settings.dumpsAmongLogs
          ? Dumps.asOneFile(settings.dumpDirectory, settings.dumpLimit, refusal.explanation, holders)
          : Dumps.inOwnFolder(settings.dumpDirectory, settings.dumpLimit, refusal.explanation, holders, null);
      return stage.dump;
    }
  }

  private static boolean isLackOfGpuMemory(Throwable cause) {
    return cause.getClass().getName().matches("com\\.nvidia\\.spark\\.rapids\\.jni\\.Gpu.*OOM")
        || cause instanceof OutOfMemoryError && String.valueOf(cause.getMessage()).contains("native memory");
  }
}
