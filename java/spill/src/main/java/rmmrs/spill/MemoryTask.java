package rmmrs.spill;

import ai.rapids.cudf.RmmAllocationScope;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executor;
import java.util.concurrent.Future;
import java.util.function.BooleanSupplier;
import rmmrs.internal.spill.SpillSupport;

/**
 * A job that competes with others for the device. The thread that opens it also ends it, and others may
 * {@link #join()} it.
 *
 * <p>Inside a retry block, an allocation that finds nothing to spill waits. When all tasks wait, it fails in the
 * youngest, whose work unwinds and is run again later. So the work must close what it opened when it throws, let the
 * {@link OutOfMemoryError} pass, and be safe to repeat. A wait that is interrupted or cancelled throws
 * {@link CancellationException}, and leaves the thread's interrupt status set.
 *
 * <pre>{@code
 * try (MemoryTask task = store.openTask("sort")) {
 *   List<SpillableBuffer> runs = task.retry(rows, Rows::halves, part -> sort(part));
 * }
 * }</pre>
 */
public final class MemoryTask implements AutoCloseable {
  /** The body of a retry block. */
  @FunctionalInterface
  public interface Block<R, E extends Exception> {
    /** Makes one attempt. */
    R run() throws E;
  }

  /** A retry block's step on one piece of its input. */
  @FunctionalInterface
  public interface Step<T, R, E extends Exception> {
    /** Makes one attempt, and leaves the piece as it found it. */
    R apply(T piece) throws E;
  }

  /** What an injected failure makes its retry block do. */
  public enum Injected { RETRY, SPLIT }

  /** A thread's time in a task that another thread has opened. */
  public interface Membership extends AutoCloseable {
    /** Leaves the task, on the thread that joined it. Closing again does nothing. */
    @Override
    void close();
  }

  private static final Duration FARTHEST_DEADLINE = Duration.ofDays(36_500);

  final String name;
  final SpillStore store;
  final Standing standing;
  final Tally tally = new Tally();
  final Set<SpillableBuffer> spillables = ConcurrentHashMap.newKeySet();
  final RmmAllocationScope scope;
  /** Null without a tenant. */
  final TenantAccount account;
  final Injections injections = new Injections();

  private final TaskThread opener;
  private final long openedAt = System.nanoTime();
  /** In nanoseconds since it was opened. */
  private volatile long deadline = Long.MAX_VALUE;
  private volatile boolean isCancelled;
  private volatile BooleanSupplier cancelCondition = () -> false;
  private volatile boolean ended;
  private volatile TaskReport finalReport;

  /** Guards what follows, and the change of {@link #ended}. */
  private final Object lock = new Object();
  private final List<TaskThread> helpers = new ArrayList<>();
  private boolean mustFreePlainBuffers;

  /** The calling thread must be in no task. */
  MemoryTask(SpillStore store, String name, TenantAccount account, long age) {
    this.store = store;
    this.name = name;
    this.account = account;
    scope = (RmmAllocationScope) SpillSupport.get().openTaskScope(account == null ? name : name + " of " + account);
    standing = new Standing(age, new Holdings(store.budgets.pool, scope::getLiveBytes, store.copies::canSpill));
    opener = new TaskThread(this, null);
    standing.opener = opener.contender;
    if (account != null) {
      standing.held.noteAllocation(account.budgets);
    }
    opener.enter();
  }

  /**
   * Returns the calling thread's task.
   *
   * @throws IllegalStateException if it has none
   */
  public static MemoryTask current() {
    TaskThread self = TaskThread.current();
    if (self == null) {
      throw new IllegalStateException("This thread has no memory task. Call SpillStore.openTask or MemoryTask.join, or "
          + "on Spark set spark.plugins=rmmrs.spark.RmmPlugin and call this from a thread that has a TaskContext");
    }
    return self.task;
  }

  /**
   * Makes the calling thread part of this task until the result is closed. It may then run retry blocks, and the
   * buffers that it makes are the task's. On a thread that is in this task already, this changes nothing.
   *
   * @throws IllegalStateException if the task has ended, or the thread is in another
   */
  public Membership join() {
    TaskThread known = TaskThread.lastKnown();
    if (known != null && known.task == this && known == TaskThread.current()) {
      return () -> { };
    }
    TaskThread.requireNone();
    TaskThread helper = admit(null);
    if (helper == null) {
      throw endedError();
    }
    return helper::leave;
  }

  /**
   * Has an executor run work on a thread that joins this task. A thread of the task that waits in the result's
   * {@code get} needs no {@link #awaitHelpers}. If the work stays queued while the task may hold memory and tasks wait
   * for some, a {@code get} without a time limit runs it on the calling thread.
   *
   * @throws IllegalStateException if the task has ended
   */
  public <R> Future<R> submit(Executor executor, Callable<R> work) {
    if (ended) {
      throw endedError();
    }
    Helper<R> helper = new Helper<>(this, Objects.requireNonNull(work, "work"), new HelperWait());
    executor.execute(helper);
    return helper;
  }

  /**
   * Runs a wait that only this task's other threads can end, such as taking from a queue that they fill. While those
   * are short of memory, nobody then waits for the calling thread to free any.
   */
  public <R, E extends Exception> R awaitHelpers(Block<R, E> wait) throws E {
    requireCurrent();
    HelperWait enclosing = TaskThread.declare(this, new HelperWait());
    try {
      return wait.run();
    } finally {
      TaskThread.declare(this, enclosing);
    }
  }

  /**
   * For a framework whose own waits cannot be wrapped in {@link #awaitHelpers}. While the condition holds, the thread
   * that opened the task is taken to wait for the others, which then roll back and split without delay. Those threads
   * poll the condition while they wait for memory.
   */
  public void awaitsHelpersWhen(BooleanSupplier condition) {
    requireCurrent();
    standing.isOpenerWaiting = Objects.requireNonNull(condition, "condition");
  }

  /**
   * Runs work that cannot be split until it gets its memory.
   *
   * @throws DeviceMemoryExhaustedException if it does not fit even when other tasks have stepped aside
   */
  public <R, E extends Exception> R retry(Block<R, E> work) throws E {
    return new RetryBlock(requireCurrent()).runWhole(Objects.requireNonNull(work, "work"));
  }

  /**
   * Runs work on an input, or if that does not fit on smaller and smaller pieces of it.
   *
   * <p>The input stays the caller's. Pieces that are {@link AutoCloseable} are closed here, and so are such results if
   * a later piece fails. The splitter may allocate, and is retried like the work. Results pile up until the end, so
   * keep their device memory spillable.
   *
   * @param splitter returns two or more new pieces in order; fewer, or null, if its argument cannot be split
   * @return one result for each piece, in the order of the input
   * @throws DeviceMemoryExhaustedException if a piece neither fits nor can be split
   */
  public <T, R, E extends Exception> List<R> retry(T input, Step<T, List<T>, E> splitter, Step<T, R, E> work) throws E {
    return new RetryBlock(requireCurrent()).runInPieces(
        input, Objects.requireNonNull(splitter, "splitter"), Objects.requireNonNull(work, "work"));
  }

  /**
   * Makes one allocation in a retry block fail, to test the code around it. Several calls take effect in turn.
   *
   * @param allocationsToSkip how many succeed first
   */
  public void injectFailure(Injected outcome, int allocationsToSkip) {
    requireCurrent();
    injections.add(outcome, allocationsToSkip);
  }

  /**
   * Sets the task's precedence. A task of higher priority gets memory first and rolls back last; among equals, the one
   * that was opened first does. All start at 0. Any thread may call this.
   */
  public MemoryTask setPriority(int priority) {
    store.arbiter.setPriority(standing, priority);
    return this;
  }

  /**
   * Gives the task a deadline, that long from now. Once it has passed, the task's waits and new attempts throw
   * {@link DeadlineExceededException}. Code that is running is not interrupted. Any thread may call this.
   */
  public MemoryTask setDeadline(Duration fromNow) {
    deadline = fromNow.compareTo(FARTHEST_DEADLINE) > 0 ? Long.MAX_VALUE
        : System.nanoTime() - openedAt + (fromNow.isNegative() ? 0 : fromNow.toNanos());
    wakeThreads();
    return this;
  }

  /**
   * Makes the task's waits and new attempts throw {@link CancellationException}. Code that is running is not
   * interrupted, and the task must still be ended. Any thread may call this, also after the end.
   */
  public void cancel() {
    isCancelled = true;
    wakeThreads();
  }

  /**
   * Ends this task's waits once a condition holds, for frameworks that cancel without interrupting. The condition is
   * polled by each thread that waits, so it should only read a volatile flag.
   */
  public void cancelWhen(BooleanSupplier condition) {
    requireCurrent();
    cancelCondition = Objects.requireNonNull(condition, "condition");
  }

  /** Returns the figures so far, which have no leaks until the task has ended. Any thread may call this. */
  public TaskReport getReport() {
    TaskReport report = finalReport;
    return report != null ? report : new TaskReport(name, scope.getPeakBytes(), tally, Leaks.NONE);
  }

  /**
   * Ends a task that has failed. Beyond what {@link #close()} does, this has the garbage collector look for the plain
   * device buffers and pins that it left open, now and whenever memory runs short. What is still reachable stays.
   */
  public void fail() {
    if (!ended) {
      end(false);
      store.tasks.onFailed(scope);
    }
  }

  /**
   * Ends a task that has shared no buffer. Beyond what {@link #close()} does, this frees the plain device buffers and
   * pins that it left open, apart from those marked with {@code noWarnLeakExpected()}. If another thread is still in
   * the task, they are freed after it has left or ended. No thread outside the task may be using them.
   */
  public void abort() {
    end(true);
  }

  /**
   * Ends the task, and closes its spillable buffers. Those, and any plain device buffers and pins that it left open,
   * are reported as leaks. The waits of its other threads are cancelled. Closing again does nothing.
   */
  @Override
  public void close() {
    end(false);
  }

  @Override
  public String toString() {
    return "task '" + name + "'" + (account == null ? "" : " of " + account);
  }

  boolean isCancelledByFramework() {
    return cancelCondition.getAsBoolean();
  }

  long nanosLeft() {
    long at = deadline;
    return at == Long.MAX_VALUE ? at : at - (System.nanoTime() - openedAt);
  }

  void requireInTime() {
    if (isCancelled) {
      throw new CancellationException(
          this + (account != null && account.isClosed ? " was cancelled with its tenant" : " was cancelled"));
    } else if (nanosLeft() <= 0) {
      throw new DeadlineExceededException("The deadline of " + this + " has passed");
    }
  }

  boolean hasEnded() {
    return ended;
  }

  /** Takes in the calling thread, which is in no task. Returns null if this one has ended. */
  TaskThread admit(Object context) {
    TaskThread helper = new TaskThread(this, context);
    synchronized (lock) {
      if (ended) {
        return null;
      }
      // Those that followed a context never say that they are done.
      helpers.removeIf(TaskThread::retireIfGone);
      helpers.add(helper);
      scope.join();
      helper.enter();
    }
    return helper;
  }

  void onLeft(TaskThread helper) {
    scope.leave();
    synchronized (lock) {
      helpers.remove(helper);
    }
    if (ended) {
      finishEnding();
    }
  }

  /** Makes a buffer the task's. Returns false if the task has ended. */
  boolean own(SpillableBuffer buffer) {
    synchronized (lock) {
      return !ended && spillables.add(buffer);
    }
  }

  /** Does what the end of the task has had to leave for later. Returns false while a helper still prevents that. */
  boolean finishEnding() {
    boolean mustFree;
    List<TaskThread> left;
    synchronized (lock) {
      if (mustFreePlainBuffers && helpers.stream().anyMatch(helper -> helper.contender.thread.isAlive())
          && !scope.getOpenBuffers().isEmpty()) {
        return false;
      }
      mustFree = mustFreePlainBuffers;
      mustFreePlainBuffers = false;
      left = new ArrayList<>(helpers);
    }
    try {
      if (mustFree) {
        scope.freeOpenBuffers();
      }
    } finally {
      left.forEach(helper -> store.arbiter.leaveUnlessBusy(helper.contender));
    }
    return true;
  }

  private void end(boolean freePlainBuffers) {
    if (ended) {
      return;
    } else if (TaskThread.lastKnown() != opener) {
      throw new IllegalStateException("Only the thread that opened " + this + " can end it");
    } else if (opener.isInRetryBlock()) {
      throw new IllegalStateException("Cannot end " + this + " inside one of its retry blocks");
    }
    synchronized (lock) {
      scope.close();
      finalReport = new TaskReport(name, scope.getPeakBytes(), tally, Leaks.of(this));
      mustFreePlainBuffers = freePlainBuffers;
      ended = true;
      helpers.forEach(helper -> helper.contender.wake());
    }
    try {
      store.tasks.onEnded(this, finishEnding());
      new ArrayList<>(spillables).forEach(SpillableBuffer::close);
      store.tally.add(Tally.Count.LEAKED_BUFFERS, finalReport.getLeakedBuffers());
    } finally {
      opener.exit();
    }
    store.tasks.announce(finalReport);
  }

  private void wakeThreads() {
    synchronized (lock) {
      if (!ended) {
        opener.contender.wake();
      }
      helpers.forEach(helper -> helper.contender.wake());
    }
  }

  private TaskThread requireCurrent() {
    TaskThread self = TaskThread.current();
    if (ended) {
      throw endedError();
    } else if (self == null || self.task != this) {
      throw new IllegalStateException("The " + this + " is another thread's; join it first");
    }
    return self;
  }

  private IllegalStateException endedError() {
    return new IllegalStateException("The " + this + " has ended");
  }
}
