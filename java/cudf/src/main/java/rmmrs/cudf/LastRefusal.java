package rmmrs.cudf;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.apache.spark.util.TaskFailureListener;

/** Adds the pool's words to the error of a task that runs out of memory, since spark-rapids throws its own instead. */
final class LastRefusal implements TaskFailureListener, TaskCompletionListener {
  private static final Map<Long, LastRefusal> OF_TASKS = new ConcurrentHashMap<>();

  /** Null until there is one. */
  private volatile String text;

  private LastRefusal() {}

  /** For the task's own thread, since Spark may run all of a task's listeners on a thread that adds one. */
  static void follow(TaskContext task) {
    LastRefusal refusal = new LastRefusal();
    OF_TASKS.put(task.taskAttemptId(), refusal);
    task.addTaskFailureListener(refusal);
    task.addTaskCompletionListener(refusal);
  }

  /** Does nothing on a thread that works for no task. */
  static void note(String text) {
    TaskContext task = TaskContext.get();
    LastRefusal refusal = task == null ? null : OF_TASKS.get(task.taskAttemptId());
    if (refusal != null) {
      refusal.text = text;
    }
  }

  @Override
  public void onTaskFailure(TaskContext task, Throwable error) {
    if (text != null && ExceptionUtils.getThrowableList(error).stream().anyMatch(LastRefusal::isLackOfGpuMemory)) {
      // Of a class that every driver has.
      Exception note = new Exception("rmm-rs last refused this task as follows: " + text);
      note.setStackTrace(new StackTraceElement[0]);
      error.addSuppressed(note);
    }
  }

  @Override
  public void onTaskCompletion(TaskContext task) {
    OF_TASKS.remove(task.taskAttemptId(), this);
  }

  private static boolean isLackOfGpuMemory(Throwable cause) {
    return cause.getClass().getName().matches("com\\.nvidia\\.spark\\.rapids\\.jni\\.Gpu.*OOM")
        || cause instanceof OutOfMemoryError && String.valueOf(cause.getMessage()).contains("native memory");
  }
}
