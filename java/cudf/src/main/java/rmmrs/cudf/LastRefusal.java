package rmmrs.cudf;

import java.util.Collections;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.TaskContext;
import org.apache.spark.util.TaskCompletionListener;
import org.apache.spark.util.TaskFailureListener;

/** Adds the pool's words to the error of a task that runs out of memory, since spark-rapids throws its own instead. */
final class LastRefusal implements TaskFailureListener, TaskCompletionListener {
  private static final Map<TaskContext, LastRefusal> OF_TASKS = new ConcurrentHashMap<>();

  private volatile String text;

  private LastRefusal(String text) {
    this.text = text;
  }

  /** Does nothing on a thread that works for no task. */
  static void note(String text) {
    TaskContext task = TaskContext.get();
    if (task == null) {
      return;
    }
    LastRefusal first = new LastRefusal(text);
    LastRefusal known = OF_TASKS.putIfAbsent(task, first);
    if (known == null) {
      task.addTaskFailureListener(first);
      task.addTaskCompletionListener(first);
    } else {
      known.text = text;
    }
  }

  @Override
  public void onTaskFailure(TaskContext task, Throwable error) {
    if (isForLackOfGpuMemory(error)) {
      // Of a class that every driver has.
      Exception note = new Exception("rmm-rs last refused this task as follows: " + text);
      note.setStackTrace(new StackTraceElement[0]);
      error.addSuppressed(note);
    }
  }

  @Override
  public void onTaskCompletion(TaskContext task) {
    OF_TASKS.remove(task);
  }

  private static boolean isForLackOfGpuMemory(Throwable error) {
    Set<Throwable> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    for (Throwable cause = error; cause != null && seen.add(cause); cause = cause.getCause()) {
      if (cause.getClass().getName().matches("com\\.nvidia\\.spark\\.rapids\\.jni\\.Gpu.*OOM")
          || cause instanceof OutOfMemoryError && String.valueOf(cause.getMessage()).contains("native memory")) {
        return true;
      }
    }
    return false;
  }
}
