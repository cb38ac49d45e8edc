package ai.rapids.cudf;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import rmmrs.internal.leaks.Slots;

/**
 * Every {@link ThreadState}. Nothing announces the end of a thread, so a <em>sweep</em> looks for those that have
 * ended. It keeps their states for new threads, and forgets the empty ones beyond a few.
 */
final class ThreadStates {
  /** A sweep is due once there have been this many times fewer new threads than there are states. */
  private static final int STATES_PER_ARRIVAL = 32;
  private static final int FEWEST_SPARES = 16;
  private static final long IDLE_SWEEP_NANOS = TimeUnit.SECONDS.toNanos(10);

  // Guarded by the class.
  private static final List<ThreadState> ALL = new ArrayList<>();
  private static final Deque<ThreadState> SPARE = new ArrayDeque<>();
  /** Some thread pools wipe thread-locals between tasks. */
  private static final Map<Thread, ThreadState> BY_THREAD = new WeakHashMap<>();
  private static int arrivals;
  private static long sweptAt = System.nanoTime();
  private static long buffersOfForgotten;

  private ThreadStates() {}

  /** Returns a state for the calling thread, which has none in its thread-locals. */
  static synchronized ThreadState take() {
    Thread self = Thread.currentThread();
    ThreadState state = BY_THREAD.get(self);
    if (state == null) {
      if (++arrivals * STATES_PER_ARRIVAL >= ALL.size() && SPARE.isEmpty()) {
        sweep();
      }
      state = SPARE.poll();
    }
    if (state == null) {
      state = new ThreadState();
      ALL.add(state);
    }
    BY_THREAD.put(self, state);
    state.startOver();
    return state;
  }

  /** For a process in which no more threads start after many have ended. */
  static synchronized void sweepIfLongAgo() {
    if (System.nanoTime() - sweptAt >= IDLE_SWEEP_NANOS) {
      sweep();
    }
  }

  static synchronized List<ThreadState> all() {
    return new ArrayList<>(ALL);
  }

  /** Has every cleaner that was registered before this call and is not yet removed. */
  static Stream<MemoryCleaner.Cleaner> allCleaners() {
    return all().stream().flatMap(state -> Slots.cleanersIn(state.segments())).map(MemoryCleaner.Cleaner.class::cast);
  }

  static synchronized boolean anyAllocationInFlight() {
    return ALL.stream().anyMatch(ThreadState::hasAllocationInFlight);
  }

  /** A count that rises by at least one with each new buffer. */
  static synchronized long buffersMade() {
    return buffersOfForgotten + ALL.stream().mapToLong(Slots::slotsPassed).sum();
  }

  static synchronized void sweep() {
    arrivals = 0;
    sweptAt = System.nanoTime();
    BY_THREAD.keySet().removeIf(thread -> !thread.isAlive());
    Set<ThreadState> inUse = new HashSet<>(BY_THREAD.values());
    Set<ThreadState> forgotten = new HashSet<>();
    SPARE.clear();
    for (ThreadState state : ALL) {
      if (inUse.contains(state)) {
        continue;
      } else if (SPARE.size() < FEWEST_SPARES + inUse.size() / STATES_PER_ARRIVAL || !state.isEmpty()) {
        SPARE.add(state);
      } else {
        forgotten.add(state);
        buffersOfForgotten += state.slotsPassed();
      }
    }
    ALL.removeAll(forgotten);
  }
}
