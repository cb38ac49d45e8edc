package ai.rapids.cudf;

import java.lang.ref.WeakReference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.Consumer;
import java.util.function.IntPredicate;
import java.util.function.Predicate;

/**
 * What one thread needs to make buffers without writing anything shared: ids, and slots for leak tracking.
 *
 * <p>Only the owning thread fills a slot, and only one that it saw empty; only the one caller that claimed a
 * registration empties it. So slots need no lock. A new thread takes over the state of a finished one.
 */
final class ThreadState {
  /**
   * The longs on either side of counters that a thread writes all the time. The collector puts objects of different
   * threads into one cache line.
   */
  static final int PADDING = 8;

  private static final int IDS_PER_BLOCK = 1 << 16;
  private static final int FIRST_SLOTS = 64;
  private static final int TAKEOVER_PROBES = 8;
  private static final int SURVIVOR_PROBES = 512;

  private static final AtomicLong NEXT_ID_BLOCK = new AtomicLong();
  /** It guards itself and {@link #lastProbed}. */
  private static final List<ThreadState> ALL = new ArrayList<>();
  private static int lastProbed;
  /** Weak, or every thread that outlives the library would keep its class loader. {@link #ALL} keeps the states. */
  private static final ThreadLocal<WeakReference<ThreadState>> CURRENT = new ThreadLocal<WeakReference<ThreadState>>() {
    @Override
    protected WeakReference<ThreadState> initialValue() {
      return new WeakReference<>(takeOverOrCreate());
    }
  };

  private static final int NEXT_ID = PADDING;
  /** How many slots the search for empty ones has passed in all. */
  private static final int CURSOR = PADDING + 1;
  private static final int FILLED_THIS_PASS = PADDING + 2;
  private final long[] counters = new long[FILLED_THIS_PASS + 1 + PADDING];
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
  /** Slots never move, so growth adds a segment. */
  private volatile Registration[][] segments = {new Registration[FIRST_SLOTS]};
  private Registration[] segment = segments[0];
  private int segmentIndex;
  /** The cursor at the segment's first slot, and at the first slot of all. */
  private long segmentStart;
  private long passStart;
  private int capacity = FIRST_SLOTS;

  /** Where the search for an empty slot was at some time. */
  static final class Mark {
    private final long cursor;
    private final int slot;
    private final int capacity;

    private Mark(long cursor, int slot, int capacity) {
      this.cursor = cursor;
      this.slot = slot;
      this.capacity = capacity;
    }
  }

  static ThreadState current() {
    return CURRENT.get().get();
  }

  long nextId() {
    long id = counters[NEXT_ID];
    if (id % IDS_PER_BLOCK == 0) {
      id = NEXT_ID_BLOCK.getAndAdd(IDS_PER_BLOCK);
    }
    counters[NEXT_ID] = id + 1;
    return id;
  }

  /** Returns an index into {@link #slots()}. */
  int findEmptySlot() {
    int index = (int) (counters[CURSOR] - segmentStart);
    while (true) {
      Registration[] slots = segment;
      for (; index < slots.length; index++) {
        if (slots[index] == null) {
          counters[CURSOR] = segmentStart + index + 1;
          counters[FILLED_THIS_PASS]++;
          return index;
        }
      }
      advanceSegment();
      index = 0;
    }
  }

  Registration[] slots() {
    return segment;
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

  static boolean anyRegistration(Predicate<Registration> test) {
    return all().stream().anyMatch(state -> Arrays.stream(state.segments)
        .anyMatch(slots -> Arrays.stream(slots).filter(Objects::nonNull).anyMatch(test)));
  }

  /** Sees every registration that happened before this call and is not yet removed. */
  static void forEachRegistration(Consumer<Registration> action) {
    all().forEach(state -> state.forEachInSlots(0, Long.MAX_VALUE, action));
  }

  /** Returns a copy of each thread's slots. */
  static List<Registration[][]> copySlots() {
    List<Registration[][]> copies = new ArrayList<>();
    for (ThreadState state : all()) {
      Registration[][] copy = state.segments.clone();
      Arrays.setAll(copy, index -> copy[index].clone());
      copies.add(copy);
    }
    return copies;
  }

  private static List<ThreadState> all() {
    synchronized (ALL) {
      return new ArrayList<>(ALL);
    }
  }

  Mark mark() {
    return new Mark(counters[CURSOR], (int) (counters[CURSOR] - passStart), capacity);
  }

  /** Sees those made since the mark, and perhaps older ones. It costs no more than finding their slots did. */
  void forEachRegistrationSince(Mark mark, Consumer<Registration> action) {
    long passed = counters[CURSOR] - mark.cursor;
    if (passed >= mark.capacity) {
      forEachInSlots(0, Long.MAX_VALUE, action);
    } else {
      forEachInSlots(0, forEachInSlots(mark.slot, passed, action), action);
    }
  }

  /** Picks among some of the open buffers that have no call site, each with the chance of its bytes. */
  private long sizeOfASurvivor() {
    ThreadLocalRandom random = ThreadLocalRandom.current();
    long[] pickedAndTotal = {-1, 0};
    forEachInSlots(random.nextInt(Math.max(1, capacity - SURVIVOR_PROBES)), SURVIVOR_PROBES, entry -> {
      OnceCleaner open = entry.cleaner instanceof OnceCleaner ? (OnceCleaner) entry.cleaner : null;
      long bytes = open == null || open.origin != sampler ? 0 : open.heldBytes();
      if (bytes > 0 && random.nextDouble() * (pickedAndTotal[1] += bytes) < bytes) {
        pickedAndTotal[0] = bytes;
      }
    });
    return pickedAndTotal[0];
  }

  /** Returns how much of {@code count} lies beyond the last slot. */
  private long forEachInSlots(int first, long count, Consumer<Registration> action) {
    for (Registration[] slots : segments) {
      for (int index = first; index < slots.length && count > 0; index++, count--) {
        Registration registration = slots[index];
        if (registration != null) {
          action.accept(registration);
        }
      }
      first = Math.max(0, first - slots.length);
    }
    return count;
  }

  static int count() {
    synchronized (ALL) {
      return ALL.size();
    }
  }

  /** Grows after a pass that found under a third of the slots empty, which keeps searches short. */
  private void advanceSegment() {
    Registration[][] known = segments;
    int next = segmentIndex + 1;
    if (next == known.length) {
      if (counters[FILLED_THIS_PASS] * 3 < capacity) {
        known = Arrays.copyOf(known, next + 1);
        known[next] = new Registration[capacity / 2 + FIRST_SLOTS];
        capacity += known[next].length;
        segments = known;
      } else {
        next = 0;
      }
      counters[FILLED_THIS_PASS] = 0;
    }
    segmentIndex = next;
    segmentStart += segment.length;
    passStart = next == 0 ? segmentStart : passStart;
    counters[CURSOR] = segmentStart;
    if (segment != known[next]) {
      segment = known[next];
    }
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
