package rmmrs.cudf;

import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerApplicationEnd;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;

/** Compares the tasks of the canary's executors with those of the same stages on the others. */
final class CanaryComparison extends SparkListener {
  private static final int OTHERS = 0;
  private static final int CANARY = 1;

  private final Consumer<String> report;
  private final Set<String> canaries = ConcurrentHashMap.newKeySet();

  // Spark calls a listener on one thread.
  private final Map<Integer, Times> runningStages = new HashMap<>();
  /** Of the stages that ran on both. The others' time is what they would have taken for the canary's tasks. */
  private final Times compared = new Times();
  private final long[] failures = new long[2];
  private int stages;

  private static final class Times {
    final long[] tasks = new long[2];
    final double[] millis = new double[2];
  }

  CanaryComparison(Consumer<String> report) {
    this.report = report;
  }

  void noteCanary(String executor) {
    canaries.add(executor);
  }

  @Override
  public void onTaskEnd(SparkListenerTaskEnd end) {
    int side = canaries.contains(end.taskInfo().executorId()) ? CANARY : OTHERS;
    if (end.taskInfo().successful() && end.taskMetrics() != null) {
      Times times = runningStages.computeIfAbsent(end.stageId(), unused -> new Times());
      times.tasks[side]++;
      times.millis[side] += end.taskMetrics().executorRunTime();
    } else if (end.taskInfo().failed()) {
      failures[side]++;
    }
  }

  @Override
  public void onStageCompleted(SparkListenerStageCompleted stage) {
    Times times = runningStages.remove(stage.stageInfo().stageId());
    if (times != null && times.tasks[CANARY] > 0 && times.tasks[OTHERS] > 0) {
      stages++;
      compared.tasks[CANARY] += times.tasks[CANARY];
      compared.tasks[OTHERS] += times.tasks[OTHERS];
      compared.millis[CANARY] += times.millis[CANARY];
      compared.millis[OTHERS] += times.millis[OTHERS] / times.tasks[OTHERS] * times.tasks[CANARY];
    }
  }

  @Override
  public void onApplicationEnd(SparkListenerApplicationEnd end) {
    String times = compared.millis[OTHERS] == 0 ? "No stage ran both there and on other executors"
        : String.format(Locale.ROOT, "In %d stage(s), their %d task(s) took %.2f times as long each as the %d on other "
            + "executors", stages, compared.tasks[CANARY], compared.millis[CANARY] / compared.millis[OTHERS],
            compared.tasks[OTHERS]);
    report.accept("The canary was " + canaries.size() + " executor(s) with rmm-rs. " + times + ". " + failures[CANARY]
        + " task(s) failed with rmm-rs, and " + failures[OTHERS] + " without");
  }
}
