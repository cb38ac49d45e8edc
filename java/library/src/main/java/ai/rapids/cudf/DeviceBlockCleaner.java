package ai.rapids.cudf;

/** Returns a block of device memory to the resource that made it. */
final class DeviceBlockCleaner extends OnceCleaner {
  final BlockSource source;
  private final long address;
  private final long size;
  private final StreamIdentity stream;
  private boolean isCharged;

  DeviceBlockCleaner(ThreadState thread, BlockSource source, long address, long size, StreamIdentity stream) {
    super(thread);
    this.source = source;
    this.address = address;
    this.size = size;
    this.stream = stream;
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
  long deviceBytes() {
    return size;
  }

  @Override
  public String toString() {
    return "DEVICE BUFFER of " + size + " bytes at 0x" + Long.toHexString(address);
  }
}
