package rmmrs.spill;

import ai.rapids.cudf.RmmAllocationScope;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.LockSupport;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/** Opens a store's tasks, finds them by their context, and sees to the buffers that ended ones have left open. */
final class Tasks {
  private static final int MOST_POLLS = 200;
  private static final long POLL_NANOS = 1_000_000;
  private static final long LONGEST_INTERVAL_NANOS = 10_000_000_000L;

  final List<Consumer<TaskReport>> listeners = new CopyOnWriteArrayList<>();
  private final Supplier<?> context;
  private final Lock collecting = new ReentrantLock();
  private final AtomicLong opened = new AtomicLong();
  private final Map<Object, MemoryTask> byContext = new ConcurrentHashMap<>();
  private final Map<MemoryTask, Object> contexts = new ConcurrentHashMap<>();
  private final Queue<MemoryTask> unfinished = new ConcurrentLinkedQueue<>();
  /** Of the failed tasks that still have open buffers. */
  private final Queue<RmmAllocationScope> failed = new ConcurrentLinkedQueue<>();
  /** How many collections failures have begun. */
  private final AtomicLong collectionsOnFailure = new AtomicLong();
  private final Lock collectingOnFailure = new ReentrantLock();
  private volatile long collectionInterval;
  private long lastCollection = System.nanoTime();

  /** {@code context} may be null. */
  Tasks(Supplier<?> context) {
    this.context = context;
  }

  MemoryTask open(SpillStore store, String name, TenantAccount account) {
    TaskThread.requireNone();
    finishEnded();
    Object key = context();
    MemoryTask task = new MemoryTask(store, name, account, opened.getAndIncrement());
    if (account != null) {
      account.add(task);
    }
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
    if (task.account != null) {
      task.account.tasks.remove(task);
    }
    Object key = contexts.remove(task);
    if (key != null) {
      byContext.remove(key);
    }
    if (!isFinished) {
      unfinished.add(task);
      collectionInterval = 0;
    }
  }

  /** A listener's failure is not the task's. */
  void announce(TaskReport report) {
    for (Consumer<TaskReport> listener : listeners) {
      try {
        listener.accept(report);
      } catch (RuntimeException e) {
        LoggerFactory.getLogger(SpillStore.class).warn("A listener failed on the report of {}", report.getName(), e);
      }
    }
  }

  void onFailed(RmmAllocationScope scope) {
    if (scope.getOpenBuffers().isEmpty()) {
      return;
    }
    failed.add(scope);
    collectionInterval = 0;
    long begun = collectionsOnFailure.get();
    collectingOnFailure.lock();
    try {
      // One collection serves all the tasks that had failed before it began.
      if (collectionsOnFailure.compareAndSet(begun, begun + 1)) {
        forgetFailedWithNothingOpen();
        System.gc();
      }
    } finally {
      collectingOnFailure.unlock();
    }
  }

  /** Nothing announces the end of a thread, so this looks. Returns whether any task was finished. */
  boolean finishEnded() {
    return !unfinished.isEmpty() && unfinished.removeIf(MemoryTask::finishEnding);
  }

  /**
   * A failed task may have put a buffer into a cache, and a pool's thread may stay in an aborted task for good. What no
   * thread can reach is safe to free all the same, so this has the leak cleaner look for it, ever more rarely. Tells if
   * it found any.
   */
  boolean collectLeaks() {
    long before = leaked();
    if (before == 0) {
      return false;
    }
    // Not a monitor, which would hold a virtual thread's carrier.
    collecting.lock();
    try {
      if (System.nanoTime() - lastCollection >= collectionInterval) {
        System.gc();
        for (int poll = 0; poll < MOST_POLLS && leaked() > 0; poll++) {
          LockSupport.parkNanos(POLL_NANOS);
        }
        lastCollection = System.nanoTime();
        collectionInterval = Math.min(2 * collectionInterval + MOST_POLLS * POLL_NANOS, LONGEST_INTERVAL_NANOS);
      }
    } finally {
      collecting.unlock();
    }
    forgetFailedWithNothingOpen();
    return leaked() < before;
  }

  private void forgetFailedWithNothingOpen() {
    failed.removeIf(scope -> scope.getOpenBuffers().isEmpty());
  }

  /** Bytes and buffers together: a pin has no bytes of its own, and a buffer is closed before its bytes are back. */
  private long leaked() {
    return Stream.concat(failed.stream(), unfinished.stream().map(task -> task.scope))
        .mapToLong(scope -> scope.getLiveBytes() + scope.getOpenBuffers().size()).sum();
  }
}
