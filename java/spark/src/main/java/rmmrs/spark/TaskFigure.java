package rmmrs.spark;

import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.util.Arrays;
import java.util.function.ToLongFunction;
import org.apache.spark.SparkContext;
import org.apache.spark.TaskContext;
import rmmrs.spill.TaskReport;
import scala.Option;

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

  /** On the driver. Spark refers to them weakly, so the caller must keep them. */
  static StageAccumulator[] register(SparkContext spark) {
    return Arrays.stream(values()).map(figure -> {
      StageAccumulator accumulator = new StageAccumulator(figure == PEAK);
      boolean countsFailedTasks = true;
      accumulator.register(spark, Option.apply(figure.label), countsFailedTasks);
      return accumulator;
    }).toArray(StageAccumulator[]::new);
  }

  /** Adds a report to the calling thread's Spark task. An accumulator joins the task that deserializes it. */
  static void addToTask(TaskReport report, byte[] serialized) throws IOException, ClassNotFoundException {
    TaskContext.get().taskMetrics().incMemoryBytesSpilled(report.getSpilledBytes());
    TaskContext.get().taskMetrics().incDiskBytesSpilled(report.getSpilledToDiskBytes());
    try (ObjectInputStream in = new ObjectInputStream(new ByteArrayInputStream(serialized))) {
      StageAccumulator[] accumulators = (StageAccumulator[]) in.readObject();
      for (TaskFigure figure : values()) {
        accumulators[figure.ordinal()].add(figure.read.applyAsLong(report));
      }
    }
  }
}
