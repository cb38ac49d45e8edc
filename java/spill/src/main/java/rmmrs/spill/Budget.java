package rmmrs.spill;

import java.util.function.LongSupplier;

/** Something that can refuse a block, and that spilling makes room in: the pool, a tenant or a limiting resource. */
final class Budget {
  /** No address space is larger, and refusing more keeps the sums over a request from overflowing. */
  static final long LARGEST = 1L << 56;
  static final Budget[] NONE = {};

  /** Only there do places matter, and native libraries allocate. */
  final boolean isPool;
  final Line line = new Line(this);
  final Shortage.DeadEnd deadEnd = new Shortage.DeadEnd();

  // The catalog guards these.
  final IdleBuffers idle = new IdleBuffers();
  /** What it counts for the spillable buffers that are idle or on their way out. */
  volatile long movableBytes;
  /** The part of those that is on its way, and how many have left. */
  volatile long leavingBytes;
  volatile long departures;

  private final LongSupplier limit;
  private final LongSupplier used;
  private final long unit;
  private final LongSupplier roomToSpill;

  /** A negative {@code limit} is none. Each block counts as a multiple of {@code unit}. */
  Budget(boolean isPool, LongSupplier limit, LongSupplier used, long unit, LongSupplier roomToSpill) {
    this.isPool = isPool;
    this.limit = limit;
    this.used = used;
    this.unit = unit;
    this.roomToSpill = roomToSpill;
  }

  boolean isAmong(Budget[] budgets) {
    for (Budget budget : budgets) {
      if (budget == this) {
        return true;
      }
    }
    return false;
  }

  long limit() {
    long bytes = limit.getAsLong();
    return bytes < 0 ? LARGEST : Math.min(bytes, LARGEST);
  }

  long used() {
    return used.getAsLong();
  }

  boolean couldEverHold(long size) {
    return size >= 0 && size <= LARGEST && counted(size) <= limit();
  }

  long counted(long size) {
    return size == 0 ? 0 : ((size - 1) / unit + 1) * unit;
  }

  /** What is free, or could be spilled. */
  long available() {
    // In this order, so that a buffer which leaves in between counts twice, and not as gone from both.
    long movable = Math.min(movableBytes, roomToSpill.getAsLong());
    return limit() - used() + movable;
  }

  /** Whether there are enough bytes. They may still be in the wrong places. */
  boolean hasRoomFor(long size) {
    return available() >= counted(size);
  }
}
