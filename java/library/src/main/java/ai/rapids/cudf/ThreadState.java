package ai.rapids.cudf;

import java.lang.ref.WeakReference;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.IntPredicate;
import rmmrs.internal.VirtualThreads;
import rmmrs.internal.leaks.Slots;
import rmmrs.internal.sites.CallSiteSampler;
import rmmrs.internal.spill.Supervisor;

/**
 * What one thread needs to make buffers without writing anything shared. A new thread takes over the state of a
 * finished one.
 */
final class ThreadState extends Slots {
  private static final int SURVIVOR_PROBES = 512;

  /** Weak, or every thread that outlives the library would keep its class loader. {@link ThreadStates} keeps them. */
  private static final ThreadLocal<WeakReference<ThreadState>> CURRENT =
      ThreadLocal.withInitial(() -> new WeakReference<>(ThreadStates.take()));

  private static final int IN_FLIGHT = PADDING;
  private final AtomicLongArray published = new AtomicLongArray(IN_FLIGHT + 1 + PADDING);

  final CallSiteSampler sampler = new CallSiteSampler(this::sizeOfASurvivor);

  /** The resource for which this thread was last switched to the right device. */
  long boundFor;

  /**
   * Positive inside a callback resource's allocator. Buffers made there do not block shutdown, because only
   * closing the layers above gives them back.
   */
  int allocatorCallbacks;

  /** Positive while {@link ThreadDevice#callOn} has the thread on another device. */
  int deviceOverrides;

  /** The device of a virtual thread. */
  int virtualDevice;

  /** Allocations that have ended, but had no stack left to say so. Only the thread itself writes this. */
  volatile long landedUncounted;

  ThreadOwners owners = ThreadOwners.NONE;
  /** That of the innermost scope that the thread is in, or null. */
  RmmAllocationScope.Membership membership;
  /** Null outside a task. */
  Supervisor supervisor;

  /** How often the spill store's layer has deferred or declined a failure of this thread. */
  int failuresSeenByStore;
  private IntPredicate deferredReclaim;

  static ThreadState current() {
    return CURRENT.get().get();
  }

  /**
   * A virtual thread that waits under a native frame holds its carrier, and a tenant's thread holds its charge. So they
   * let the allocation fail, and make room afterwards. Returns false on any other thread, and for a native library's
   * allocation.
   */
  boolean deferUntilAllocatorReturns(IntPredicate reclaim) {
    boolean defers = (owners.account != null || VirtualThreads.isCurrent()) && hasAllocationInFlight();
    deferredReclaim = defers ? reclaim : null;
    return defers;
  }

  /** Runs what was deferred, if anything was, and returns whether to try the allocation again. */
  boolean runDeferredReclaim(int retries) {
    IntPredicate reclaim = deferredReclaim;
    deferredReclaim = null;
    return reclaim != null && reclaim.test(retries);
  }

  /** An allocation is in flight from before it calls the allocator until its buffer is registered. */
  void countAllocationInFlight(int change) {
    published.lazySet(IN_FLIGHT, published.get(IN_FLIGHT) + change);
  }

  boolean hasAllocationInFlight() {
    return published.get(IN_FLIGHT) > landedUncounted;
  }

  /** For the thread that takes it over. */
  void startOver() {
    RmmAllocationScope.leaveAllButOwn(this);
    owners = owners.withAccount(null);
    supervisor = null;
    boundFor = 0;
    deferredReclaim = null;
    virtualDevice = 0;
  }

  /** Picks among some of the open buffers that have no call site, each with the chance of its bytes. */
  private long sizeOfASurvivor() {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    long[] pickedAndTotal = {-1, 0};
    forSome(SURVIVOR_PROBES, cleaner -> {
      OnceCleaner open = cleaner instanceof OnceCleaner ? (OnceCleaner) cleaner : null;
      long bytes = open == null || open.origin != sampler ? 0 : open.heldBytes();
      if (bytes > 0 && random.nextDouble() * (pickedAndTotal[1] += bytes) < bytes) {
        pickedAndTotal[0] = bytes;
      }
    });
    return pickedAndTotal[0];
  }
}
