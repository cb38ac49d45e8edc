package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskState;
import org.apache.spark.executor.TaskMetrics;
import org.apache.spark.scheduler.SparkListenerStageCompleted;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import org.apache.spark.scheduler.StageInfo;
import org.apache.spark.scheduler.TaskInfo;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class CanaryTest {
  private final List<String> reports = new ArrayList<>();
  private final CanaryComparison comparison = new CanaryComparison(reports::add);

  @ParameterizedTest
  @CsvSource(delimiter = '|', value = {
    "0.1 | [1, 11]", "25% | [1, 5, 9, 13, 17]", ".3 | [1, 4, 7, 11, 14, 17]", "0 | []", "0.001 | [1]",
    "100 % | [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]",
  })
  void theShareIsSpreadEvenlyFromTheFirstExecutor(String share, String chosen) {
    RollOut rollOut = new RollOut(new SparkConf().set(RollOut.CANARY, share));
    assertEquals(chosen, IntStream.range(0, 20).filter(id -> rollOut.includes("" + id)).boxed().toList().toString());
  }

  private void runStage(int stage, int[] onCanary, int... onOthers) {
    for (String executor : List.of("1", "2")) {
      for (int millis : executor.equals("1") ? onCanary : onOthers) {
        TaskInfo info = new TaskInfo(0, 0, 0, 0, 1, executor, "host", null, false);
        info.markFinished(millis < 0 ? TaskState.FAILED() : TaskState.FINISHED(), 2);
        TaskMetrics metrics = new TaskMetrics();
        metrics.setExecutorRunTime(millis);
        comparison.onTaskEnd(new SparkListenerTaskEnd(stage, 0, "", null, info, null, metrics));
      }
    }
    comparison.onStageCompleted(new SparkListenerStageCompleted(
        new StageInfo(stage, 0, "", 0, null, null, "", null, null, null, 0, false, 0)));
  }

  @Test
  void tasksAreComparedOnlyWithinAStage() {
    comparison.noteCanary("1");
    runStage(0, new int[] {50, 70, 60}, 100, 140, -1);
    runStage(1, new int[] {1000}, 2000, -1, 2000);
    runStage(2, new int[] {9000});
    comparison.onApplicationEnd(null);
    assertEquals(List.of("The canary was 1 executor(s) with rmm-rs. In 2 stage(s), their 4 task(s) took 0.50 times as "
        + "long each as the 4 on other executors. 0 task(s) failed with rmm-rs, and 2 without"), reports);
  }
}
