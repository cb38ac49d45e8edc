package ai.rapids.cudf;

/**
 * Device memory from {@link Rmm}, ordered on the stream it was allocated on. Work on that stream may use it at
 * once, and may still be queued when it is closed. Work on any other stream needs an event or a
 * synchronization on both sides.
 */
public class DeviceMemoryBuffer extends BaseDeviceMemoryBuffer {
  private DeviceMemoryBuffer(long address, long length, DeviceBlockCleaner cleaner, ThreadState thread) {
    super(address, length, cleaner, thread);
  }

  private DeviceMemoryBuffer(long address, long length, DeviceMemoryBuffer parent) {
    super(address, length, parent);
  }

  /** The same as {@link Rmm#alloc(long, Cuda.Stream)} on {@link Cuda#DEFAULT_STREAM}. */
  public static DeviceMemoryBuffer allocate(long bytes) {
    return allocate(bytes, Cuda.DEFAULT_STREAM);
  }

  /** The same as {@link Rmm#alloc(long, Cuda.Stream)}. */
  public static DeviceMemoryBuffer allocate(long bytes, Cuda.Stream stream) {
    return Rmm.alloc(bytes, stream);
  }

  static DeviceMemoryBuffer allocateFrom(BlockSource source, long size, StreamIdentity stream, ThreadState thread) {
    if (thread.boundFor != source.handle) {
      Rmm.nativeBindDevice();
      thread.boundFor = source.handle;
    }
    RmmAllocationScope.admit(thread, size);
    thread.countAllocationInFlight(1);
    try {
      long address;
      try {
        address = source.allocate(size, stream);
      } catch (OutOfMemoryError failure) {
        address = allocateAfterReclaiming(source, size, stream, thread, failure);
      }
      try {
        DeviceBlockCleaner cleaner = new DeviceBlockCleaner(thread, source, address, size, stream);
        DeviceMemoryBuffer buffer = new DeviceMemoryBuffer(address, size, cleaner, thread);
        cleaner.charge();
        return buffer;
      } catch (OutOfMemoryError heapFull) {
        source.free(address, size, stream.handle, stream.id);
        throw heapFull;
      }
    } finally {
      thread.countAllocationInFlight(-1);
    }
  }

  private static long allocateAfterReclaiming(
      BlockSource source, long size, StreamIdentity stream, ThreadState thread, OutOfMemoryError failure) {
    for (int retries = 0; thread.runDeferredReclaim(retries); retries++) {
      // The thread may have come back on another carrier.
      Rmm.nativeBindDevice();
      try {
        return source.allocate(size, stream);
      } catch (OutOfMemoryError again) {
        failure = again;
      }
    }
    throw failure;
  }

  @Override
  public final DeviceMemoryBuffer slice(long offset, long len) {
    return sliceWith(offset, len, start -> new DeviceMemoryBuffer(start, len, this));
  }
}
