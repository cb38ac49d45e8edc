package rmmrs.spill;

import java.util.Arrays;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.BooleanSupplier;
import java.util.function.LongSupplier;
import java.util.stream.Stream;

/** The memory of each budget that only one task can give up. Any thread may use this, and only additions allocate. */
final class Holdings {
  /** The part of what it has allocated that belongs to spillable buffers. Whoever pins one of those holds it. */
  final AtomicLong spillableBytes = new AtomicLong();
  private final LongSupplier allocatedBytes;
  private final BooleanSupplier canSpill;
  /** The first is the pool's. */
  private volatile Share[] shares;

  /** Written under the lock of its holdings. */
  static final class Share {
    final Budget budget;
    /** Whether the task has allocated there. Its plain buffers are not told apart, so they all count. */
    private volatile boolean hasAllocated;
    private volatile long pinnedBytes;
    /** The part of those that was pinned already. */
    private volatile long sharedBytes;

    private Share(Budget budget) {
      this.budget = budget;
    }
  }

  /** While idle buffers may have nowhere to go, they count as held by the task that allocated them. */
  Holdings(Budget pool, LongSupplier allocatedBytes, BooleanSupplier canSpill) {
    this.allocatedBytes = allocatedBytes;
    this.canSpill = canSpill;
    shares = new Share[] {new Share(pool)};
    shares[0].hasAllocated = true;
  }

  Share[] shares() {
    return shares;
  }

  /** Of the pool, and so in all. */
  long bytes() {
    return bytesOf(shares[0]);
  }

  long bytes(Budget budget) {
    return bytesOf(find(budget));
  }

  /** What the task's end would make available. */
  long exclusiveBytes(Budget budget) {
    Share share = find(budget);
    return share == null ? 0 : bytesOf(share) - share.sharedBytes;
  }

  void noteAllocation(Budget[] budgets) {
    for (int index = 1; index < budgets.length; index++) {
      Share share = find(budgets[index]);
      if (share == null || !share.hasAllocated) {
        synchronized (this) {
          addShares(budgets);
          find(budgets[index]).hasAllocated = true;
        }
      }
    }
  }

  /** Negative amounts undo an earlier call. If this throws, nothing has changed. */
  synchronized void addPin(Budget[] budgets, long bytes, long sharedBytes) {
    if (bytes == 0) {
      return;
    }
    addShares(budgets);
    for (Budget budget : budgets) {
      Share share = find(budget);
      share.pinnedBytes += bytes;
      share.sharedBytes += sharedBytes;
    }
  }

  private long bytesOf(Share share) {
    if (share == null) {
      return 0;
    }
    // In this order, since a buffer that has come back counts as pinned before it counts as spillable.
    long spillable = canSpill.getAsBoolean() ? spillableBytes.get() : 0;
    return (share.hasAllocated ? Math.max(0, allocatedBytes.getAsLong() - spillable) : 0) + share.pinnedBytes;
  }

  private Share find(Budget budget) {
    for (Share share : shares) {
      if (share.budget == budget) {
        return share;
      }
    }
    return null;
  }

  /** It drops those that are empty, since tenants come and go. */
  private void addShares(Budget[] budgets) {
    for (Budget budget : budgets) {
      if (find(budget) == null) {
        Stream<Share> kept = Arrays.stream(shares)
            .filter(share -> share.hasAllocated || share.pinnedBytes > 0 || share.budget.isAmong(budgets));
        shares = Stream.concat(kept, Stream.of(new Share(budget))).toArray(Share[]::new);
      }
    }
  }
}
