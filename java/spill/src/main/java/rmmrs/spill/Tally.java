package rmmrs.spill;

import java.util.concurrent.atomic.AtomicLongArray;

/** Running totals. What is added to a store's is also added to those of the calling thread's task, and of a tenant. */
final class Tally {
  enum Count {
    SPILLS, SPILLED_BYTES, WRITTEN_BYTES, UNCHANGED_BYTES, RESTORED_BYTES, RETRIES, SPLITS, WAIT_NANOS, LEAKED_BUFFERS,
  }

  private final AtomicLongArray totals = new AtomicLongArray(Count.values().length);

  /** For what the calling thread's task does, and so its tenant. */
  void add(Count count, long amount) {
    TaskThread self = TaskThread.lastKnown();
    add(count, amount, self == null ? null : self.task.account);
  }

  /** For what happens to a buffer of that tenant, or with null of none. */
  void add(Count count, long amount, TenantAccount tenant) {
    totals.addAndGet(count.ordinal(), amount);
    TaskThread self = TaskThread.lastKnown();
    if (self != null) {
      self.task.tally.totals.addAndGet(count.ordinal(), amount);
    }
    if (tenant != null) {
      tenant.tally.totals.addAndGet(count.ordinal(), amount);
    }
  }

  long get(Count count) {
    return totals.get(count.ordinal());
  }
}
