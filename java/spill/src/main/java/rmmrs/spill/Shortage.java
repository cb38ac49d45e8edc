package rmmrs.spill;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmPoolSnapshot;
import rmmrs.internal.SpillSupport;

/** One allocation's spilling, over all of its failures. */
final class Shortage {
  /** How many times the request may be spilled for it, if there is any way to stay within that. */
  private static final long MOST_AMPLIFICATION = 4;

  final long size;
  Deadline deadline;
  /** Another thread may have finished a spill since the failure, so there is always a second try. */
  long departuresSeen = -1;
  int failures;

  private final SpillStore store;
  private final DeadEnd deadEnd;
  private long spilled;
  private long gained;
  private boolean goesByAge;

  /** The last search that found nothing. It looked at every buffer, so it is not repeated while it holds. */
  static final class DeadEnd {
    /** Plain buffers may have moved without changing the total, so it holds only for this many times its cost. */
    private static final long LIFE = 100;

    private long size = Long.MAX_VALUE;
    private long changes;
    private long allocated;
    private long until;

    synchronized boolean covers(long request, long changesNow, long allocatedNow) {
      return request >= size && changesNow == changes && allocatedNow == allocated && System.nanoTime() - until < 0;
    }

    synchronized void note(long request, long changesThen, long allocatedThen, long start) {
      size = request;
      changes = changesThen;
      allocated = allocatedThen;
      until = start + LIFE * (System.nanoTime() - start);
    }
  }

  Shortage(SpillStore store, long size, DeadEnd deadEnd) {
    this.store = store;
    this.size = size;
    this.deadEnd = deadEnd;
    restart();
  }

  /** What was spilled before a wait says nothing about the pool after it. */
  void restart() {
    deadline = new Deadline(store.waitNanos);
    spilled = 0;
    gained = 0;
    goesByAge = false;
  }

  /** Spills what is likely to be enough, and returns whether anything has left the device. */
  boolean spill(boolean mayWait) {
    long spillable = store.catalog.spillableBytes();
    if (spillable == 0) {
      return false;
    }
    long poolSize = Rmm.getPoolSize();
    long allocated = Rmm.getTotalBytesAllocated();
    long lacking = poolSize < 0 ? size : size - poolSize + allocated;
    // Without a disk, the arbiter takes idle buffers for held, and would wait for tasks that have nothing else.
    if (poolSize >= 0 && lacking > spillable && (store.hasDisk || !mayWait)) {
      return false;
    }
    long before = spilled;
    if (!goesByAge) {
      VictimSearch.Need need = need();
      // Fragmentation or other threads can make what the pool lacks too little, so each round adds half.
      spillWindows(need, Math.max(lacking, gained / 2), allocated);
      // Only for a remapping pool does a search that finds nothing show that nothing would help.
      goesByAge = spilled == before && !(need.isPlaced && need.chunk > 0 && store.hasDisk);
    }
    if (spilled == before) {
      spilled += store.spiller.spill(goesByAge ? Math.max(size, spilled / 2) : Math.max(0, lacking));
    }
    return spilled > before;
  }

  private VictimSearch.Need need() {
    RmmPoolSnapshot pool = SpillSupport.get().freeBytesBeside(0, true) < 0 ? null : Rmm.getPoolSnapshot();
    return new VictimSearch.Need(size, pool == null ? 0 : pool.getChunkBytes(), pool != null);
  }

  private void spillWindows(VictimSearch.Need need, long wanted, long allocated) {
    long enough = gained + Math.max(1, Math.min(wanted, size));
    while (gained < enough) {
      long start = System.nanoTime();
      long changes = store.catalog.changes();
      need.budget = Math.max(size, MOST_AMPLIFICATION * size - spilled);
      if (deadEnd.covers(size, changes, allocated)) {
        return;
      }
      VictimSearch.Window window = store.catalog.claimFor(need);
      if (window == null) {
        deadEnd.note(size, changes, allocated, start);
        return;
      }
      spilled += store.spiller.spill(window.buffers);
      gained += window.gain();
    }
  }
}
