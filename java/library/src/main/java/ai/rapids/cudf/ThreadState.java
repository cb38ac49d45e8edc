package ai.rapids.cudf;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.IntPredicate;
import java.util.stream.Stream;
import rmmrs.internal.VirtualThreads;
import rmmrs.internal.leaks.Slots;
import rmmrs.internal.sites.CallSiteSampler;

/**
 * What one thread needs to make buffers without writing anything shared. A new thread takes over the state of a
 * finished one.
 */
final class ThreadState extends Slots {
  private static final int TAKEOVER_PROBES = 8;
  private static final int SURVIVOR_PROBES = 512;

  /** It guards itself and {@link #lastProbed}. */
  private static final List<ThreadState> ALL = new ArrayList<>();
  private static int lastProbed;
  /** Weak, or every thread that outlives the library would keep its class loader. {@link #ALL} keeps the states. */
  private static final ThreadLocal<WeakReference<ThreadState>> CURRENT =
      ThreadLocal.withInitial(() -> new WeakReference<>(takeOverOrCreate()));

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

  /** The innermost scope that the thread is in, or null. */
  RmmAllocationScope scope;
  RmmAllocationScope.Membership membership;

  private IntPredicate deferredReclaim;

  private WeakReference<Thread> owner;

  static ThreadState current() {
    return CURRENT.get().get();
  }

  void setMembership(RmmAllocationScope.Membership innermost) {
    membership = innermost;
    scope = innermost == null ? null : innermost.scope;
  }

  /**
   * A virtual thread that waits under a native frame holds its carrier. So it lets the allocation fail, and makes room
   * afterwards. Returns false on any other thread, and for a native library's allocation.
   */
  boolean deferUntilAllocatorReturns(IntPredicate reclaim) {
    boolean defers = VirtualThreads.isCurrent() && hasAllocationInFlight();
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

  static boolean anyAllocationInFlight() {
    synchronized (ALL) {
      return ALL.stream().anyMatch(ThreadState::hasAllocationInFlight);
    }
  }

  private boolean hasAllocationInFlight() {
    return published.get(IN_FLIGHT) > landedUncounted;
  }

  /** Has every cleaner that was registered before this call and is not yet removed. */
  static Stream<MemoryCleaner.Cleaner> allCleaners() {
    return all().stream().flatMap(state -> cleanersIn(state.segments())).map(MemoryCleaner.Cleaner.class::cast);
  }

  /** A count that rises by at least one with each new buffer. */
  static long buffersMade() {
    synchronized (ALL) {
      return ALL.stream().mapToLong(Slots::slotsPassed).sum();
    }
  }

  static List<ThreadState> all() {
    synchronized (ALL) {
      return new ArrayList<>(ALL);
    }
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

  private static ThreadState takeOverOrCreate() {
    Thread self = Thread.currentThread();
    WeakReference<Thread> owner = new WeakReference<>(self);
    synchronized (ALL) {
      ThreadState state = null;
      for (int probes = Math.min(TAKEOVER_PROBES, ALL.size()); probes > 0 && state == null; probes--) {
        lastProbed = (lastProbed + 1) % ALL.size();
        ThreadState candidate = ALL.get(lastProbed);
        Thread previous = candidate.owner.get();
        // Some thread pools wipe thread-locals between tasks, so the owner may be this very thread.
        if (previous == null || previous == self || !previous.isAlive()) {
          state = candidate;
        }
      }
      if (state == null) {
        state = new ThreadState();
        state.owner = owner;
        ALL.add(state);
      }
      RmmAllocationScope.leaveAllButOwn(state);
      state.owner = owner;
      state.boundFor = 0;
      state.deferredReclaim = null;
      state.virtualDevice = 0;
      return state;
    }
  }
}
