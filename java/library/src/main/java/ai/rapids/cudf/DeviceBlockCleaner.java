package ai.rapids.cudf;

/** Returns a block of device memory to the resource that made it. */
final class DeviceBlockCleaner extends OnceCleaner {
  final BlockSource source;
  private final long address;
  private final long size;
  private final StreamIdentity stream;
  private boolean isCharged;
  /** Whether a spill store owns it. */
  boolean isSpillable;

  DeviceBlockCleaner(ThreadState thread, BlockSource source, long address, long size, StreamIdentity stream) {
    super(thread);
    this.source = source;
    this.address = address;
    this.size = size;
    this.stream = stream;
    origin = CallSiteSampler.isOn ? thread.sampler : null;
  }

  /** Returns the cleaner of the block that a buffer is or is part of, or null. */
  static DeviceBlockCleaner under(MemoryBuffer buffer) {
    return buffer.cleaner instanceof OnceCleaner ? ((OnceCleaner) buffer.cleaner).block() : null;
  }

  /** Counts the block toward its scope's live bytes. */
  void charge() {
    if (scope != null) {
      scope.charge(size);
      isCharged = true;
    }
  }

  @Override
  void release(boolean leaked) {
    noteRelease(size);
    long announced = isCharged ? scope.announceFree(size) : 0;
    try {
      source.free(address, size, stream.handle, leaked ? StreamIdentity.UNKNOWN_ID : stream.id);
    } finally {
      // Last, so that whoever sees an empty scope can have its memory.
      if (isCharged) {
        scope.refund(size, announced);
      }
    }
  }

  @Override
  RmmAllocation toAllocation() {
    return new RmmAllocation(address, size, "");
  }

  @Override
  DeviceBlockCleaner block() {
    return this;
  }

  @Override
  long heldBytes() {
    return size;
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
