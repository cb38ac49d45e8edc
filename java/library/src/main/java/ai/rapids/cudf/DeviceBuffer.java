package ai.rapids.cudf;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.function.Supplier;
import rmmrs.internal.Unchecked;

/**
 * Device bytes that can be resized. All its work is ordered on one stream, and copies to and from the host return
 * when the data has arrived. Growing may change the address. It is not for use by several threads at once.
 */
public final class DeviceBuffer implements AutoCloseable {
  private static final int STAGING_BYTES = 8 << 20;

  private final Cuda.Stream stream;
  /** Null for whatever is the current resource of the device. */
  private final RmmDeviceMemoryResource resource;
  private final int device;
  private DeviceMemoryBuffer storage;
  private long size;
  /** The storage cannot tell, since a slice may keep it open. */
  private boolean closed;

  /** Allocates uninitialized bytes from the current resource, on the default stream. */
  public DeviceBuffer(long size) {
    this(size, null);
  }

  /** Allocates uninitialized bytes from the current resource. A null stream is the default one. */
  public DeviceBuffer(long size, Cuda.Stream stream) {
    this(size, stream, null);
  }

  /** Allocates uninitialized bytes from a resource, or with null from the current one. */
  public DeviceBuffer(long size, Cuda.Stream stream, RmmDeviceMemoryResource resource) {
    this.stream = stream;
    this.resource = resource;
    NativeLibrary.startForAllocator();
    device = resource == null ? Cuda.getDevice() : resource.getResourceDevice();
    storage = onDevice(() -> allocate(size));
    this.size = size;
  }

  /** Returns a device copy of an array, on the default stream. */
  public static DeviceBuffer toDevice(byte[] bytes) {
    return toDevice(ByteBuffer.wrap(bytes), null);
  }

  /** Returns a device copy of the remaining bytes of {@code source}, which it consumes. */
  public static DeviceBuffer toDevice(ByteBuffer source, Cuda.Stream stream) {
    return Unchecked.filled(new DeviceBuffer(source.remaining(), stream), buffer -> buffer.copyFrom(source));
  }

  /** Returns the address, which is 0 without capacity. */
  public long getAddress() {
    requireOpen();
    return storage.getAddress();
  }

  /** Returns the number of bytes. */
  public long getSize() {
    return size;
  }

  /** Returns the size up to which it can grow in place. */
  public long getCapacity() {
    return storage.getLength();
  }

  /** Makes the capacity at least this much. If that fails, nothing has changed. */
  public void reserve(long capacity) {
    requireOpen();
    if (RmmByteSize.checked(capacity) > getCapacity()) {
      DeviceMemoryBuffer larger = onDevice(() -> Unchecked.filled(allocate(capacity),
          fresh -> fresh.copyFromDeviceBufferAsync(0, storage, 0, size, stream)));
      DeviceMemoryBuffer old = storage;
      storage = larger;
      old.close();
    }
  }

  /** Changes the size and keeps the contents. Added bytes are uninitialized. */
  public void resize(long newSize) {
    reserve(newSize);
    size = newSize;
  }

  /** Returns a copy from the same resource and on the same stream, without spare capacity. */
  public DeviceBuffer copy() {
    requireOpen();
    return onDevice(() -> Unchecked.filled(new DeviceBuffer(size, stream, resource),
        copy -> copy.storage.copyFromDeviceBufferAsync(0, storage, 0, size, stream)));
  }

  /** Returns the present contents as a buffer, to be closed, that keeps them valid even if this one grows. */
  public DeviceMemoryBuffer slice() {
    requireOpen();
    return storage.slice(0, size);
  }

  /** Queues a copy of all of a device buffer to the start of this one. */
  public void copyFrom(BaseDeviceMemoryBuffer source) {
    copy(storage, 0, source, 0, fitting(source.getLength()));
  }

  /** Copies an array to the start. */
  public void copyFrom(byte[] source) {
    copyFrom(ByteBuffer.wrap(source));
  }

  /** Copies the remaining bytes of {@code source}, which it consumes, to the start. */
  public void copyFrom(ByteBuffer source) {
    stage(fitting(source.remaining()), (staging, offset, count) -> {
      ByteBuffer part = source.slice();
      ((Buffer) part).limit(count);
      staging.asByteBuffer().put(part);
      copy(storage, offset, staging, 0, count);
      sync();
      ((Buffer) source).position(source.position() + count);
    });
  }

  /** Copies the contents to the start of an array. */
  public void copyTo(byte[] target) {
    copyTo(ByteBuffer.wrap(target));
  }

  /** Puts the contents into {@code target} at its position. */
  public void copyTo(ByteBuffer target) {
    if (target.remaining() < size) {
      throw new IllegalArgumentException(size + " bytes do not fit into " + target.remaining());
    }
    stage(fitting(size), (staging, offset, count) -> {
      copy(staging, 0, storage, offset, count);
      sync();
      target.put(staging.asByteBuffer(0, count));
    });
  }

  /** Returns the contents as a new array. */
  public byte[] toBytes() {
    if (size > Integer.MAX_VALUE - 8) {
      throw new IllegalStateException(size + " bytes are too many for an array");
    }
    byte[] bytes = new byte[(int) size];
    copyTo(bytes);
    return bytes;
  }

  /** Starts moving the contents to the buffer's own device, if they are managed memory. */
  public void prefetch() {
    prefetch(device);
  }

  /** Starts moving the contents to a device or to {@link CudaMemory#HOST}, if they are managed memory. */
  public void prefetch(int target) {
    ThreadDevice.runOn(device, () -> CudaMemory.prefetch(getAddress(), size, target, stream));
  }

  @Override
  public void close() {
    if (closed) {
      throw new IllegalStateException("Close called too many times on a DeviceBuffer");
    }
    closed = true;
    storage.close();
  }

  private void requireOpen() {
    if (closed) {
      throw new AssertionError("Cannot use a closed DeviceBuffer");
    }
  }

  private interface Transfer {
    void run(HostMemoryBuffer staging, long offset, int count);
  }

  private static void stage(long bytes, Transfer transfer) {
    try (HostMemoryBuffer staging = HostMemoryBuffer.allocate(Math.min(bytes, STAGING_BYTES))) {
      for (long offset = 0; offset < bytes; offset += STAGING_BYTES) {
        transfer.run(staging, offset, (int) Math.min(bytes - offset, STAGING_BYTES));
      }
    }
  }

  private long fitting(long count) {
    requireOpen();
    if (count > size) {
      throw new IllegalArgumentException(count + " bytes do not fit into " + size);
    }
    return count;
  }

  private void copy(MemoryBuffer target, long targetOffset, MemoryBuffer source, long sourceOffset, long count) {
    ThreadDevice.runOn(device,
        () -> target.copyFromMemoryBufferAsync(targetOffset, source, sourceOffset, count, stream));
  }

  private void sync() {
    ThreadDevice.runOn(device, () -> StreamIdentity.of(stream).sync());
  }

  private DeviceMemoryBuffer allocate(long bytes) {
    return resource == null ? Rmm.alloc(bytes, stream) : resource.allocateBuffer(bytes, stream);
  }

  /** Each device has its own default streams, and the calling thread may have moved to another. */
  private <T> T onDevice(Supplier<T> action) {
    return ThreadDevice.callOn(device, action);
  }
}
