package rmmrs.cudf;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.stream.IntStream;
import org.apache.spark.TaskContext;
import rmmrs.internal.spark.TaskNames;

/** An executor's tasks and their stages. spark-rapids gives its helper threads their task's context, so they count. */
final class RunningTasks {
  private static final int STAGES_REMEMBERED = 1000;

  private final Map<Long, Task> tasks = new ConcurrentHashMap<>();
  /** With the one that last started a task at the end. It guards itself. */
  private final Map<String, Stage> stages = new LinkedHashMap<>(16, 0.75f, true);
  /** The last one of a thread that works for no task. */
  private volatile Refusal strayRefusal;

  /** The bytes that a stage's tasks have allocated on this executor, by place. */
  static final class Stage {
    final String name;
    /** What became of the dump of its first failure here, or null. Guarded by the stage. */
    String dump;
    private final AtomicLongArray live = new AtomicLongArray(LiveBlocks.Block.PLACES.length);
    private final AtomicLongArray peaks = new AtomicLongArray(live.length());

    private Stage(String name) {
      this.name = name;
    }

    void add(LiveBlocks.Place place, long bytes) {
      long now = live.addAndGet(place.ordinal(), bytes);
      if (now > peaks.get(place.ordinal())) {
        peaks.accumulateAndGet(place.ordinal(), now, Math::max);
      }
    }

    long[] peaks() {
      return IntStream.range(0, peaks.length()).mapToLong(peaks::get).toArray();
    }
  }

  static final class Task {
    final String name;
    final Stage stage;
    private final long startedAt = System.nanoTime();
    private volatile Long endedAt;
    private volatile Refusal refusal;

    private Task(TaskContext context, Stage stage) {
      this.stage = stage;
      name = TaskNames.ofTask(context);
    }

    boolean hadEnded(long time) {
      return endedAt != null && time - endedAt > 0;
    }
  }

  Task start(TaskContext context) {
    Task task = new Task(context, stageOf(context));
    tasks.put(context.taskAttemptId(), task);
    return task;
  }

  void end(TaskContext context) {
    Task task = tasks.remove(context.taskAttemptId());
    if (task != null) {
      task.endedAt = System.nanoTime();
      // Its blocks may keep the task for long, and a census would keep every block of that moment.
      task.refusal = null;
    }
  }

  /** Null on a thread that works for no running task. */
  Task current() {
    TaskContext context = TaskContext.get();
    return context == null ? null : tasks.get(context.taskAttemptId());
  }

  void noteRefusal(Refusal refusal) {
    Task task = current();
    if (task == null) {
      strayRefusal = refusal;
    } else {
      task.refusal = refusal;
    }
  }

  /** Null if there is none. */
  Refusal currentRefusal() {
    Task task = current();
    return task == null ? strayRefusal : task.refusal;
  }

  /** A task's own last refusal, else one that a helper without its context may have met. Null if there is neither. */
  Refusal refusalBehind(Task task) {
    Refusal own = task.refusal;
    Refusal stray = strayRefusal;
    return own != null ? own : stray != null && stray.at - task.startedAt > 0 ? stray : null;
  }

  private Stage stageOf(TaskContext context) {
    synchronized (stages) {
      Stage stage = stages.computeIfAbsent(TaskNames.ofStage(context), Stage::new);
      if (stages.size() > STAGES_REMEMBERED) {
        stages.remove(stages.keySet().iterator().next());
      }
      return stage;
    }
  }
}
