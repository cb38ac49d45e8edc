package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.Rmm;
import java.util.Collections;
import java.util.Map;
import java.util.WeakHashMap;
import rmmrs.internal.spill.SpillSupport;

/** Answers a failed allocation: spill, else wait for those who are spilling, else ask the arbiter. */
final class ShortageHandler implements SpillSupport.Reclaimer {
  /** No address space is larger, and refusing these keeps the sums over a request from overflowing. */
  private static final long LARGEST_REQUEST = 1L << 56;

  private final SpillStore store;
  /** Not a thread-local, which would keep the store and its class loader for as long as the thread lives. */
  private final Map<Thread, Shortage> shortages = Collections.synchronizedMap(new WeakHashMap<>());
  private final Shortage.DeadEnd deadEnd = new Shortage.DeadEnd();

  ShortageHandler(SpillStore store) {
    this.store = store;
  }

  @Override
  public boolean reclaim(long size, int retries) {
    TaskThread self = TaskThread.current();
    boolean canRollBack = self != null && self.task.store == store && self.isInRetryBlock();
    long poolSize = Rmm.getPoolSize();
    if (size < 0 || size > (poolSize < 0 ? LARGEST_REQUEST : Math.min(poolSize, LARGEST_REQUEST))) {
      return canRollBack && self.proceedUnless(Refusal.TOO_LARGE, size);
    }
    Shortage shortage = shortages.get(Thread.currentThread());
    if (retries == 0 || shortage == null || shortage.size != size) {
      shortage = new Shortage(store, size, deadEnd);
      shortages.put(Thread.currentThread(), shortage);
    }
    if (canRollBack) {
      store.arbiter.noteFailure(self.contender, shortage.failures++);
    }
    store.restorer.abandonRestoreIfDone();
    long start = System.nanoTime();
    if (store.tasks.finishEnded()) {
      return true;
    } else if (shortage.spill(canRollBack)) {
      shortage.deadline.extend(System.nanoTime() - start);
    }
    long seen = shortage.departuresSeen;
    shortage.departuresSeen = store.catalog.awaitDeparture(seen, shortage.deadline);
    if (shortage.departuresSeen != seen && !shortage.deadline.hasPassed()) {
      Deadline.requireWanted();
      return true;
    } else if (store.tasks.collectLeaks()) {
      return true;
    } else if (!canRollBack) {
      return false;
    }
    Refusal refusal = store.arbiter.awaitMemory(self.contender);
    shortage.restart();
    return self.proceedUnless(refusal, size);
  }

  static boolean spillForOverflow(long size) {
    SpillStore store = SpillStore.currentOrNull();
    return store != null && store.device == Cuda.getDevice()
        && size <= Rmm.getGauges().get("overflowLimitBytes").getAsLong()
        && store.spiller.spill(Math.min(size, SpillSupport.get().overflowedBytes())) > 0;
  }
}
