package ai.rapids.cudf;

import rmmrs.internal.Unchecked;

/**
 * Device memory. Copies without {@code Async} return when the data has arrived, and those without a stream
 * use the default one. After an {@code Async} copy, both buffers must stay open until the stream has done it.
 */
public abstract class BaseDeviceMemoryBuffer extends MemoryBuffer {
  /** Creates a slice, which takes over one reference to {@code parent} that the caller has added. */
  protected BaseDeviceMemoryBuffer(long address, long length, MemoryBuffer parent) {
    super(address, length, parent);
  }

  /** Creates a buffer with one reference, or a view if {@code cleaner} is null. */
  protected BaseDeviceMemoryBuffer(long address, long length, MemoryBufferCleaner cleaner) {
    super(address, length, cleaner);
  }

  BaseDeviceMemoryBuffer(long address, long length, MemoryBufferCleaner cleaner, ThreadState thread) {
    super(address, length, cleaner, thread);
  }

  /** Copies all of {@code src} to the start of this buffer. */
  public final void copyFromHostBuffer(HostMemoryBuffer src) {
    copyFromHostBuffer(0, src, 0, src.length);
  }

  /** Copies all of {@code src} to the start of this buffer. */
  public final void copyFromHostBuffer(HostMemoryBuffer src, Cuda.Stream stream) {
    copyFromHostBuffer(0, src, 0, src.length, stream);
  }

  /** Copies part of {@code src} to the start of this buffer. */
  public final void copyFromHostBuffer(HostMemoryBuffer src, long srcOffset, long length) {
    copyFromHostBuffer(0, src, srcOffset, length);
  }

  /** Copies part of {@code src}. */
  public final void copyFromHostBuffer(long destOffset, HostMemoryBuffer src, long srcOffset, long length) {
    copyFromHostBuffer(destOffset, src, srcOffset, length, Cuda.DEFAULT_STREAM);
  }

  /** Copies part of {@code src}. */
  public final void copyFromHostBuffer(
      long destOffset, HostMemoryBuffer src, long srcOffset, long length, Cuda.Stream stream) {
    copyFromMemoryBuffer(destOffset, src, srcOffset, length, stream);
  }

  /** Queues a copy of all of {@code src} to the start of this buffer. */
  public final void copyFromHostBufferAsync(HostMemoryBuffer src, Cuda.Stream stream) {
    copyFromHostBufferAsync(0, src, 0, src.length, stream);
  }

  /** Queues a copy of part of {@code src}. */
  public final void copyFromHostBufferAsync(
      long destOffset, HostMemoryBuffer src, long srcOffset, long length, Cuda.Stream stream) {
    copyFromMemoryBufferAsync(destOffset, src, srcOffset, length, stream);
  }

  /** Queues a copy of part of {@code src}. */
  public final void copyFromDeviceBufferAsync(
      long destOffset, BaseDeviceMemoryBuffer src, long srcOffset, long length, Cuda.Stream stream) {
    copyFromMemoryBufferAsync(destOffset, src, srcOffset, length, stream);
  }

  /** Returns a copy of part of this buffer, in newly allocated memory. */
  public final DeviceMemoryBuffer sliceWithCopy(long offset, long len) {
    checked(offset, len, "slice");
    return Unchecked.filled(DeviceMemoryBuffer.allocate(len),
        copy -> copy.copyFromMemoryBuffer(0, this, offset, len, Cuda.DEFAULT_STREAM));
  }
}
