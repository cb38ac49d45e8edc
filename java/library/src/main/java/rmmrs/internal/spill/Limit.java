package rmmrs.internal.spill;

import java.util.function.LongSupplier;

/** A limiting resource. */
public final class Limit {
  public final long bytes;
  /** Each block counts as a multiple of this. */
  public final long unit;
  public final LongSupplier usedBytes;
  /** What the spill store keeps about it, under this object's monitor. */
  public Object state;

  public Limit(long bytes, long unit, LongSupplier usedBytes) {
    this.bytes = bytes;
    this.unit = unit;
    this.usedBytes = usedBytes;
  }

  long room() {
    return bytes - usedBytes.getAsLong();
  }
}
