package ai.rapids.cudf;

import rmmrs.internal.CallSite;

/** A block that has not been freed. */
public final class RmmAllocation {
  private final long address;
  private final long size;
  private final String stack;

  RmmAllocation(long address, long size, String stack) {
    this.address = address;
    this.size = size;
    this.stack = stack;
  }

  /** Returns the block's address. */
  public long getAddress() {
    return address;
  }

  /** Returns the size that was asked for. */
  public long getSize() {
    return size;
  }

  /** Returns the Java stack that allocated it, one frame to a line; empty unless stacks are captured. */
  public String getStack() {
    return stack;
  }

  @Override
  public String toString() {
    return size + " bytes at 0x" + Long.toHexString(address) + (stack.isEmpty() ? "" : "\n" + stack);
  }

  static String describeCaller() {
    return CallSite.capture().toString();
  }
}
