package rmmrs.junit;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmDeviceMemoryResource;
import ai.rapids.cudf.RmmEventHandlerResourceAdaptor;
import ai.rapids.cudf.RmmWrappingDeviceMemoryResource;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.NavigableSet;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ConcurrentHashMap;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;

/**
 * Makes a test's device allocations fail, on whichever thread and in whichever task. A failure that has not struck by
 * the end of the test fails it. Ask for this as a parameter, and call it from any thread.
 *
 * <pre>{@code
 * failures.outOfMemoryAfter(2);   // two allocations succeed, and the third fails
 * assertThrows(OutOfMemoryError.class, () -> join(left, right));
 * }</pre>
 */
public final class FailureInjector {
  private static final int DEEPEST_CAUSE = 16;

  private final Set<Throwable> thrown = ConcurrentHashMap.newKeySet();

  // Guarded by the lock.
  private final Object lock = new Object();
  /** The numbers of the allocations that are to fail. */
  private final NavigableSet<Long> due = new TreeSet<>();
  private long allocations;
  private boolean isFinished;

  FailureInjector() {}

  /**
   * Fails one allocation. The event handler is asked first, and the allocation succeeds if that returns true.
   * Otherwise a retry block rolls back and runs again, and other code sees {@link OutOfMemoryError}. Nothing is
   * spilled.
   *
   * @param allocationsToSkip how many succeed first, counted from this call; those of 0 bytes do not count
   * @throws IllegalArgumentException if that allocation is to fail already
   */
  public void outOfMemoryAfter(int allocationsToSkip) {
    synchronized (lock) {
      requireUsable(allocationsToSkip);
      if (!due.add(allocations + allocationsToSkip + 1)) {
        throw new IllegalArgumentException("The allocation after " + allocationsToSkip + " more is to fail already");
      }
    }
  }

  /**
   * Makes a retry block roll back and run again. Only the allocations in retry blocks count, and several calls of this
   * and of {@link #splitAfter} take effect in turn.
   *
   * @param allocationsToSkip how many succeed first
   * @throws IllegalStateException if no spill store is installed
   */
  public void retryAfter(int allocationsToSkip) {
    inject(MemoryTask.Injected.RETRY, allocationsToSkip);
  }

  /** Like {@link #retryAfter}, but makes the block split its input, or give up if it cannot. */
  public void splitAfter(int allocationsToSkip) {
    inject(MemoryTask.Injected.SPLIT, allocationsToSkip);
  }

  long allocations() {
    synchronized (lock) {
      return allocations;
    }
  }

  /** Tells whether an error from {@link #outOfMemoryAfter} is, or has caused, a failure. */
  boolean hasCaused(Throwable failure) {
    Throwable cause = failure;
    for (int depth = 0; cause != null && depth < DEEPEST_CAUSE; depth++, cause = cause.getCause()) {
      if (thrown.contains(cause)) {
        return true;
      }
    }
    return false;
  }

  void onAllocation(long size) {
    long number;
    synchronized (lock) {
      number = ++allocations;
      if (!due.remove(number)) {
        return;
      }
    }
    if (isRescued(size)) {
      return;
    }
    try {
      if (isInRetryBlock()) {
        // A block rolls back only for an error that its task has thrown.
        MemoryTask.current().injectFailure(MemoryTask.Injected.RETRY, 0);
        Rmm.alloc(size).close();
      }
      throw new OutOfMemoryError("Could not allocate native memory: a failure was injected for " + size + " bytes");
    } catch (OutOfMemoryError e) {
      thrown.add(e);
      throw e;
    }
  }

  /** Withdraws the failures that have not struck, and describes them. */
  List<String> finish() {
    List<String> unused = new ArrayList<>();
    synchronized (lock) {
      isFinished = true;
      due.forEach(number -> unused.add("An injected failure never struck: it was for allocation " + number
          + " of the test, which made " + allocations));
      due.clear();
    }
    int pending = Current.store().map(SpillStore::getPendingFailures).orElse(0);
    if (pending > 0) {
      unused.add(pending + " injected failure(s) never struck: the test's retry blocks made too few allocations");
    }
    return unused;
  }

  private void inject(MemoryTask.Injected outcome, int allocationsToSkip) {
    synchronized (lock) {
      requireUsable(allocationsToSkip);
    }
    Current.store().orElseThrow(() -> new IllegalStateException("There are no retry blocks without a spill store"))
        .injectFailure(outcome, allocationsToSkip);
  }

  private void requireUsable(int allocationsToSkip) {
    if (isFinished) {
      throw new IllegalStateException("This FailureInjector belongs to a test that has ended");
    } else if (allocationsToSkip < 0) {
      throw new IllegalArgumentException("allocationsToSkip must not be negative, but is " + allocationsToSkip);
    }
  }

  private static boolean isRescued(long size) {
    RmmDeviceMemoryResource layer = Rmm.getCurrentDeviceResource();
    while (layer instanceof RmmWrappingDeviceMemoryResource) {
      if (layer instanceof RmmEventHandlerResourceAdaptor) {
        return ((RmmEventHandlerResourceAdaptor<?>) layer).getEventHandler().onAllocFailure(size, 0);
      }
      layer = ((RmmWrappingDeviceMemoryResource<?>) layer).getWrapped();
    }
    return false;
  }

  /** A task does not say so, but the stack does. */
  private static boolean isInRetryBlock() {
    return Arrays.stream(new Throwable().getStackTrace())
        .anyMatch(frame -> frame.getClassName().equals("rmmrs.spill.RetryBlock"));
  }
}
