package ai.rapids.cudf;

import rmmrs.internal.spill.Supervisor;

/**
 * Device memory from {@link Rmm}, ordered on the stream it was allocated on. Work on that stream may use it at
 * once, and may still be queued when it is closed. Work on any other stream needs an event or a
 * synchronization on both sides.
 */
public class DeviceMemoryBuffer extends BaseDeviceMemoryBuffer {
  private DeviceMemoryBuffer(BlockCleaner cleaner, ThreadState thread) {
    super(cleaner.address, cleaner.deviceBytes(), cleaner, thread);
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
      BlockSource.bindDevice(ThreadDevice.choice());
      thread.boundFor = source.handle;
      thread.sampler.turnTo(source.handle);
    }
    RmmAllocationScope.admit(thread, size);
    Supervisor supervisor = thread.supervisor;
    if (supervisor == null || thread.allocatorCallbacks > 0) {
      return allocateAdmitted(source, size, stream, thread);
    }
    DeviceMemoryBuffer buffer = null;
    try {
      supervisor.beforeAllocation(size, source.route(), thread.owners.account);
      buffer = allocateAdmitted(source, size, stream, thread);
      return buffer;
    } finally {
      supervisor.afterAllocation(buffer != null);
    }
  }

  private static DeviceMemoryBuffer allocateAdmitted(
      BlockSource source, long size, StreamIdentity stream, ThreadState thread) {
    DeviceBlockCleaner cleaner = new DeviceBlockCleaner(thread, source, size, stream);
    thread.countAllocationInFlight(1);
    try {
      DeviceMemoryBuffer buffer = cleaner.allocate(thread, DeviceMemoryBuffer::new);
      cleaner.account(true);
      return buffer;
    } finally {
      try {
        thread.countAllocationInFlight(-1);
      } catch (StackOverflowError e) {
        thread.landedUncounted++;
      }
    }
  }

  @Override
  public final DeviceMemoryBuffer slice(long offset, long len) {
    return sliceWith(offset, len, start -> new DeviceMemoryBuffer(start, len, this));
  }
}
