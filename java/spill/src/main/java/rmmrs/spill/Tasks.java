package rmmrs.spill;

import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Supplier;

/** Opens a store's tasks, finds them by their context, and finishes those that ended under a running helper. */
final class Tasks {
  private final Supplier<?> context;
  private final AtomicLong opened = new AtomicLong();
  private final Map<Object, MemoryTask> byContext = new ConcurrentHashMap<>();
  private final Map<MemoryTask, Object> contexts = new ConcurrentHashMap<>();
  private final Queue<MemoryTask> unfinished = new ConcurrentLinkedQueue<>();

  /** {@code context} may be null. */
  Tasks(Supplier<?> context) {
    this.context = context;
  }

  MemoryTask open(SpillStore store, String name) {
    TaskThread.requireNone();
    finishEnded();
    Object key = context();
    MemoryTask task = new MemoryTask(store, name, opened.getAndIncrement());
    if (key != null && byContext.putIfAbsent(key, task) == null) {
      contexts.put(task, key);
    }
    return task;
  }

  /** Returns the calling thread's, or null. */
  Object context() {
    return context == null ? null : context.get();
  }

  MemoryTask find(Object key) {
    return byContext.get(key);
  }

  void onEnded(MemoryTask task, boolean isFinished) {
    Object key = contexts.remove(task);
    if (key != null) {
      byContext.remove(key);
    }
    if (!isFinished) {
      unfinished.add(task);
    }
  }

  /** Nothing announces the end of a thread, so this looks. Returns whether any task was finished. */
  boolean finishEnded() {
    return !unfinished.isEmpty() && unfinished.removeIf(MemoryTask::finishEnding);
  }
}
