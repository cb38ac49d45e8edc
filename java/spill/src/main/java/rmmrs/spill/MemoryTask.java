package rmmrs.spill;

import ai.rapids.cudf.RmmAllocation;
import ai.rapids.cudf.RmmAllocationScope;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.BooleanSupplier;

/**
 * One thread's job, which competes with others for the device. Only that thread may use it.
 *
 * <p>Inside a retry block, an allocation that finds nothing to spill waits. When all tasks wait, it fails in the
 * youngest, whose work unwinds and is run again later. So the work must close what it opened when it throws, let the
 * {@link OutOfMemoryError} pass, and be safe to repeat. A wait that is interrupted or cancelled throws
 * {@link java.util.concurrent.CancellationException}, and leaves the thread's interrupt status set.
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

  private static final ThreadLocal<MemoryTask> CURRENT = new ThreadLocal<>();

  final SpillStore store;
  final Contender contender;
  final Tally tally = new Tally();
  final Set<SpillableBuffer> spillables = ConcurrentHashMap.newKeySet();
  /** Why the current attempt's last allocation failed, or null. */
  Refusal refusal;

  private final String name;
  private final RmmAllocationScope scope = RmmAllocationScope.open();
  private final Deque<Injection> injections = new ArrayDeque<>();
  private BooleanSupplier cancelled = () -> false;
  private volatile boolean ended;
  private volatile TaskReport finalReport;

  private static final class Injection {
    final Refusal refusal;
    int allocationsToSkip;

    Injection(Refusal refusal, int allocationsToSkip) {
      this.refusal = refusal;
      this.allocationsToSkip = allocationsToSkip;
    }
  }

  private MemoryTask(SpillStore store, String name) {
    this.store = store;
    this.name = name;
    contender = new Contender(scope::getLiveBytes);
  }

  static MemoryTask open(SpillStore store, String name) {
    if (CURRENT.get() != null) {
      throw new IllegalStateException("This thread is still in " + CURRENT.get());
    }
    MemoryTask task = new MemoryTask(store, name);
    store.arbiter.join(task.contender);
    CURRENT.set(task);
    return task;
  }

  /**
   * Returns the calling thread's task.
   *
   * @throws IllegalStateException if it has none
   */
  public static MemoryTask current() {
    MemoryTask task = CURRENT.get();
    if (task == null) {
      throw new IllegalStateException("This thread has no memory task. Call SpillStore.openTask, or on Spark set "
          + "spark.plugins=rmmrs.spark.RmmPlugin and call this from a task's own thread");
    }
    return task;
  }

  static MemoryTask currentOrNull() {
    return CURRENT.get();
  }

  /**
   * Runs work that cannot be split until it gets its memory.
   *
   * @throws DeviceMemoryExhaustedException if it does not fit even when other tasks have stepped aside
   */
  public <R, E extends Exception> R retry(Block<R, E> work) throws E {
    requireCurrent();
    return new RetryBlock(this).runWhole(Objects.requireNonNull(work, "work"));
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
    requireCurrent();
    return new RetryBlock(this).runInPieces(
        input, Objects.requireNonNull(splitter, "splitter"), Objects.requireNonNull(work, "work"));
  }

  /**
   * Makes one allocation in a retry block fail, to test the code around it. Several calls take effect in turn.
   *
   * @param allocationsToSkip how many succeed first
   */
  public void injectFailure(Injected outcome, int allocationsToSkip) {
    requireCurrent();
    if (allocationsToSkip < 0) {
      throw new IllegalArgumentException("allocationsToSkip must not be negative, but is " + allocationsToSkip);
    }
    boolean split = Objects.requireNonNull(outcome, "outcome") == Injected.SPLIT;
    injections.add(new Injection(split ? Refusal.TOO_LARGE : Refusal.YIELD, allocationsToSkip));
    scope.setAllocationCheck(this::failIfInjected);
  }

  /**
   * Ends this task's waits once a condition holds, for frameworks that cancel without interrupting. The condition is
   * polled under a lock that all tasks share, so it must only read a volatile flag, and never lock or block.
   */
  public void cancelWhen(BooleanSupplier condition) {
    requireCurrent();
    cancelled = Objects.requireNonNull(condition, "condition");
  }

  /** Returns the figures so far, which have no leaks until the task has ended. Any thread may call this. */
  public TaskReport getReport() {
    TaskReport report = finalReport;
    return report != null ? report : new TaskReport(name, scope.getPeakBytes(), tally, 0, 0);
  }

  /**
   * Ends a task that has failed. Beyond what {@link #close()} does, this frees the plain device buffers and pins that
   * it left open, apart from those marked with {@code noWarnLeakExpected()}. No other thread may be using them.
   */
  public void abort() {
    end(true);
  }

  /**
   * Ends the task, and closes its spillable buffers. Those, and any plain device buffers and pins that it left open,
   * are reported as leaks. Closing again does nothing.
   */
  @Override
  public void close() {
    end(false);
  }

  @Override
  public String toString() {
    return "task '" + name + "'";
  }

  boolean isInRetryBlock() {
    return contender.attempts > 0;
  }

  boolean isCancelled() {
    return cancelled.getAsBoolean();
  }

  boolean hasEnded() {
    return ended;
  }

  /** Returns an event handler's answer: true unless there is a refusal. */
  boolean proceedUnless(Refusal reason) {
    // An attempt that has been refused may allocate while it unwinds.
    refusal = reason != null ? reason : refusal;
    return reason == null;
  }

  private void end(boolean freePlainBuffers) {
    if (ended) {
      return;
    }
    requireCurrent();
    if (isInRetryBlock()) {
      throw new IllegalStateException("Cannot end " + this + " inside one of its retry blocks");
    }
    ended = true;
    try {
      scope.close();
      List<RmmAllocation> plain = scope.getOpenBuffers();
      List<SpillableBuffer> owned = new ArrayList<>(spillables);
      finalReport = new TaskReport(name, scope.getPeakBytes(), tally, plain.size() + owned.size(),
          plain.stream().mapToLong(RmmAllocation::getSize).sum() + owned.stream().mapToLong(left -> left.length).sum());
      if (freePlainBuffers) {
        scope.freeOpenBuffers();
      }
      owned.forEach(SpillableBuffer::close);
    } finally {
      CURRENT.remove();
      store.arbiter.leave(contender);
    }
  }

  private void failIfInjected(long size) {
    Injection next = injections.peek();
    if (next != null && isInRetryBlock() && next.allocationsToSkip-- == 0) {
      refusal = injections.remove().refusal;
      throw new OutOfMemoryError("Could not allocate native memory: a failure was injected for " + size + " bytes");
    }
  }

  private void requireCurrent() {
    if (CURRENT.get() != this) {
      throw new IllegalStateException(ended ? "The " + this + " has ended" : "The " + this + " is another thread's");
    }
  }
}
