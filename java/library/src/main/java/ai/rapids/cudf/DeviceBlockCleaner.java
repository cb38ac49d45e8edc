package ai.rapids.cudf;

/** Returns a block of device memory to the resource that made it. */
final class DeviceBlockCleaner extends OnceCleaner {
  private final NativeResource source;
  private final long address;
  private final long size;
  private final StreamIdentity stream;

  DeviceBlockCleaner(ThreadState thread, NativeResource source, long address, long size, StreamIdentity stream) {
    super(thread);
    this.source = source;
    this.address = address;
    this.size = size;
    this.stream = stream;
  }

  @Override
  void release(boolean leaked) {
    long streamId = leaked ? StreamIdentity.UNKNOWN_ID : stream.id;
    CurrentResource current = CurrentResource.get();
    (current == null ? source : current.entry).freeFrom(source, address, size, stream.handle, streamId);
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
