package ai.rapids.cudf;

import java.util.List;

/** Returns a block of device memory to the resource that made it. */
final class DeviceBlockCleaner extends OnceCleaner {
  private final NativeResource source;
  private final long address;
  private final long size;
  private final StreamIdentity stream;
  private RmmAllocationScope scope;

  DeviceBlockCleaner(ThreadState thread, NativeResource source, long address, long size, StreamIdentity stream) {
    super(thread);
    this.source = source;
    this.address = address;
    this.size = size;
    this.stream = stream;
  }

  /** Null stands for no scope. */
  void chargeTo(RmmAllocationScope payer) {
    if (payer != null) {
      payer.charge(size);
      scope = payer;
    }
  }

  @Override
  void release(boolean leaked) {
    long streamId = leaked ? StreamIdentity.UNKNOWN_ID : stream.id;
    CurrentResource current = CurrentResource.of(source.device);
    try {
      (current == null ? source : current.entry).freeFrom(source, address, size, stream.handle, streamId);
    } finally {
      // Last, so that whoever sees an empty scope can have its memory.
      if (scope != null) {
        scope.refund(size);
      }
    }
  }

  void addIfCountedBy(NativeResource tracker, List<RmmAllocation> blocks) {
    if (source.passesThrough(tracker)) {
      blocks.add(toAllocation());
    }
  }

  @Override
  RmmAllocation toAllocation() {
    return new RmmAllocation(address, size, "");
  }

  @Override
  long deviceBytes() {
    return size;
  }

  @Override
  public String toString() {
    return "DEVICE BUFFER of " + size + " bytes at 0x" + Long.toHexString(address);
  }
}
