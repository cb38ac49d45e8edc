package rmmrs.internal.spark;

import org.apache.spark.TaskContext;

/** Names tasks and stages as Spark's own log does. */
public final class TaskNames {
  private TaskNames() {}

  public static String ofStage(TaskContext task) {
    return task.stageId() + "." + task.stageAttemptNumber();
  }

  public static String ofTask(TaskContext task) {
    return "task " + task.partitionId() + "." + task.attemptNumber() + " in stage " + ofStage(task) + " (TID "
        + task.taskAttemptId() + ")";
  }
}
