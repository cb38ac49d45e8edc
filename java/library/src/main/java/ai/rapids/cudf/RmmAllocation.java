package ai.rapids.cudf;

import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import rmmrs.internal.sites.CallSite;

/** A block that has not been freed. */
public final class RmmAllocation {
  /** By name, since programs that were written for cuDF have classes of their own in its package. */
  private static final Set<String> LIBRARY = Stream.concat(
      Stream.of("Pin", "Restorer", "SpillStore", "SpillableBuffer").map("rmmrs.spill."::concat),
      Stream.of("BlockSource", "CudaMemoryBuffer", "CurrentResource", "DeviceBlockCleaner", "DeviceBuffer",
          "DeviceMemoryBuffer", "OnceCleaner", "Rmm", "RmmAllocation", "RmmDeviceMemoryResource", "SliceCleaner",
          "SpillBridge", "ThreadDevice").map("ai.rapids.cudf."::concat))
      .collect(Collectors.toSet());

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
    return captureCallSite().toString();
  }

  static CallSite captureCallSite() {
    return CallSite.capture(LIBRARY);
  }
}
