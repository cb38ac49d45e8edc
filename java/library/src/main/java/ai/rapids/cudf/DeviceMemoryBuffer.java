package ai.rapids.cudf;

import rmmrs.internal.FlightEvents;

/**
 * Device memory from {@link Rmm}, ordered on the stream it was allocated on. Work on that stream may use it at
 * once, and may still be queued when it is closed. Work on any other stream needs an event or a
 * synchronization on both sides.
 */
public class DeviceMemoryBuffer extends BaseDeviceMemoryBuffer {
  /** A request that fits into one chunk is never remapped for. */
  private static final long SMALLEST_CHUNK = 2 << 20;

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
      thread.sampler.turnTo(source.handle);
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
      DeviceBlockCleaner cleaner;
      DeviceMemoryBuffer buffer;
      try {
        cleaner = new DeviceBlockCleaner(thread, source, address, size, stream);
        buffer = new DeviceMemoryBuffer(address, size, cleaner, thread);
        cleaner.charge();
      } catch (OutOfMemoryError heapFull) {
        source.free(address, size, stream.handle, stream.id);
        throw heapFull;
      }
      cleaner.noteCallSite(size, source);
      FlightEvents events = FlightEvents.recording();
      if (events != null && size > SMALLEST_CHUNK) {
        recordRemap(events, address, size);
      }
      return buffer;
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
    throw failure instanceof Refused ? ((Refused) failure).toError(source, size, thread) : failure;
  }

  private static void recordRemap(FlightEvents events, long address, long size) {
    try {
      long nanos = Rmm.nativeRemapNanos(address);
      if (nanos > 0) {
        events.remap(size, Rmm.nativeTakeRemappedBytes(), nanos);
      }
    } catch (VirtualMachineError heapOrStackFull) {
      // The buffer is whole, and is worth more than the event.
      return;
    }
  }

  @Override
  public final DeviceMemoryBuffer slice(long offset, long len) {
    return sliceWith(offset, len, start -> new DeviceMemoryBuffer(start, len, this));
  }
}
