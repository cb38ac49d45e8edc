package rmmrs.spill;

import ai.rapids.cudf.Rmm;
import rmmrs.internal.spill.SpillSupport;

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

  /**
   * The last search that found nothing, for which it had to look at every buffer. While the same amount of memory is in
   * the way, only buffers that have become idle since can help.
   */
  static final class DeadEnd {
    /** Plain buffers may have moved without changing their total, so it holds only for this many times its cost. */
    private static final long LIFE = 100;

    private long size = Long.MAX_VALUE;
    private long unspillable;
    private long listings;
    private long until;

    /** Returns 0 if it says nothing about this request. */
    synchronized long listingsSearched(long request, long unspillableNow) {
      return request >= size && unspillableNow == unspillable && System.nanoTime() - until < 0 ? listings : 0;
    }

    synchronized void note(VictimSearch.Need need, long unspillableThen, long start) {
      size = need.size;
      unspillable = unspillableThen;
      listings = need.listingsSeen;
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
    // Where buffers and requests are of a size, this spares the search and its questions to the pool.
    if (spilled == 0) {
      spilled = store.spiller.spillNext(size, MOST_AMPLIFICATION * size);
      if (spilled > 0) {
        return true;
      }
    }
    long spillable = store.catalog.spillableBytes();
    if (spillable == 0) {
      return false;
    }
    long poolSize = Rmm.getPoolSize();
    long allocated = Rmm.getTotalBytesAllocated() - Math.max(0, SpillSupport.get().overflowedBytes());
    long lacking = poolSize < 0 ? size : size - poolSize + allocated;
    // Without a disk, the arbiter takes idle buffers for held, and would wait for tasks that have nothing else.
    if (poolSize >= 0 && lacking > spillable && (store.catalog.hasDisk || !mayWait)) {
      return false;
    }
    long before = spilled;
    if (!goesByAge) {
      VictimSearch.Need need = need();
      // Fragmentation or other threads can make what the pool lacks too little, so each round adds half.
      spillWindows(need, Math.max(lacking, gained / 2), allocated - spillable);
      // Only for a remapping pool does a search that finds nothing show that nothing would help.
      goesByAge = spilled == before && !(need.isPlaced && need.chunk > 0 && store.catalog.hasDisk);
    }
    if (spilled == before) {
      spilled += store.spiller.spill(goesByAge ? Math.max(size, spilled / 2) : Math.max(0, lacking));
    }
    return spilled > before;
  }

  private VictimSearch.Need need() {
    long chunk = SpillSupport.get().chunkIfPlaced();
    return new VictimSearch.Need(size, Math.max(0, chunk), chunk >= 0);
  }

  private void spillWindows(VictimSearch.Need need, long wanted, long unspillable) {
    long enough = gained + Math.max(1, Math.min(wanted, size));
    while (gained < enough) {
      need.budget = Math.max(size, MOST_AMPLIFICATION * size - spilled);
      need.listedAfter = deadEnd.listingsSearched(need.size, unspillable);
      long start = System.nanoTime();
      VictimSearch.Window window = store.catalog.claimFor(need);
      if (window == null) {
        if (need.listedAfter == 0 && !spillBesideAGap(need)) {
          deadEnd.note(need, unspillable, start);
        }
        return;
      }
      spilled += store.spiller.spill(window.buffers);
      gained += window.gain;
    }
  }

  /** Part of a chunk can serve too, if it borders on addresses that free chunks can move to. Only the pool knows. */
  private boolean spillBesideAGap(VictimSearch.Need need) {
    boolean mayRemap = need.isPlaced && need.chunk > 0 && need.size > need.chunk && store.catalog.hasDisk;
    long start = mayRemap ? SpillSupport.get().windowIfFreed(store.catalog.idleBounds(), need.size) : 0;
    long moved = start == 0 ? 0 : store.spiller.spill(store.catalog.claimBetween(start, start + need.size));
    spilled += moved;
    return moved > 0;
  }
}
