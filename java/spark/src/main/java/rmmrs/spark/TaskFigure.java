package rmmrs.spark;

import java.io.IOException;
import java.util.Arrays;
import java.util.function.ToLongFunction;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import rmmrs.internal.spark.StageAccumulator;
import rmmrs.spill.TaskReport;

/** The figures of a report for which Spark has no metric of its own, and which it shows as named accumulators. */
enum TaskFigure {
  PEAK("rmm peak device bytes", TaskReport::getPeakBytes),
  RETRIES("rmm retries", TaskReport::getRetries),
  SPLITS("rmm splits", TaskReport::getSplits),
  WAIT("rmm wait ms", report -> report.getWaitTime().toMillis());

  private final String label;
  private final ToLongFunction<TaskReport> read;

  TaskFigure(String label, ToLongFunction<TaskReport> read) {
    this.label = label;
    this.read = read;
  }

  static StageAccumulator[] register(SparkContext spark) {
    return Arrays.stream(values()).map(figure -> StageAccumulator.create(spark, figure.label, figure == PEAK))
        .toArray(StageAccumulator[]::new);
  }

  /** Adds a report to the calling thread's Spark task. */
  static void addToTask(TaskReport report, byte[] serialized) throws IOException, ClassNotFoundException {
    TaskContext.get().taskMetrics().incMemoryBytesSpilled(report.getSpilledBytes());
    TaskContext.get().taskMetrics().incDiskBytesSpilled(report.getSpilledToDiskBytes());
    StageAccumulator.addToTask(serialized,
        Arrays.stream(values()).mapToLong(figure -> figure.read.applyAsLong(report)).toArray());
  }
}
