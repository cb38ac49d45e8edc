package rmmrs.spill;

import java.util.concurrent.atomic.AtomicLongArray;

/** Running totals. What is added to a store's is also added to those of the calling thread's task. */
final class Tally {
  enum Count { SPILLS, SPILLED_BYTES, WRITTEN_BYTES, UNCHANGED_BYTES, RESTORED_BYTES, RETRIES, SPLITS, WAIT_NANOS }

  private final AtomicLongArray totals = new AtomicLongArray(Count.values().length);

  void add(Count count, long amount) {
    totals.addAndGet(count.ordinal(), amount);
    TaskThread self = TaskThread.lastKnown();
    if (self != null) {
      self.task.tally.totals.addAndGet(count.ordinal(), amount);
    }
  }

  long get(Count count) {
    return totals.get(count.ordinal());
  }
}
