package rmmrs.spill;

import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Supplier;

/** Opens a store's tasks, finds them by their context, and finishes those that ended under a running helper. */
final class Tasks {
  private static final int CLEANER_POLLS = 200;

  private final Supplier<?> context;
  private final AtomicBoolean hasNewLeaks = new AtomicBoolean();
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
      hasNewLeaks.set(true);
    }
  }

  /** Nothing announces the end of a thread, so this looks. Returns whether any task was finished. */
  boolean finishEnded() {
    return !unfinished.isEmpty() && unfinished.removeIf(MemoryTask::finishEnding);
  }

  /**
   * A pool's thread may stay in an aborted task for good. Of that task's buffers, those that no thread can reach are
   * safe to free all the same, so this has the leak cleaner find them. Returns whether it has tried.
   */
  boolean collectLeaks() {
    if (!hasNewLeaks.getAndSet(false) || unfinished.isEmpty()) {
      return false;
    }
    System.gc();
    for (int poll = 0; poll < CLEANER_POLLS && unfinished.stream().anyMatch(it -> it.scope.getLiveBytes() > 0); poll++) {
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(1));
    }
    return true;
  }
}
