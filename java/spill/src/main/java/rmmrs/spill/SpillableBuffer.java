package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;

/**
 * Device memory that may be moved to the host or to disk whenever it is not pinned. Any thread may use it.
 *
 * <pre>{@code
 * try (DeviceMemoryBuffer data = spillable.pin(stream)) {
 *   launchKernel(data.getAddress(), stream.getStream());
 * }
 * }</pre>
 */
public final class SpillableBuffer implements AutoCloseable {
  /** Where a buffer's bytes are. */
  public enum Location { DEVICE, HOST, DISK }

  final long length;
  private final SpillStore store;
  private final MemoryTask owner;

  // The catalog guards these. Until the buffer is discarded, exactly one of the first three is set.
  DeviceCopy device;
  HostMemoryBuffer host;
  SpillFile file;
  int pins;
  /** Threads that are finding device memory for it. */
  int restorers;
  /** One thread has claimed the buffer, and may read the first three without the lock. */
  boolean moving;
  boolean closed;

  SpillableBuffer(SpillStore store, MemoryTask owner, DeviceCopy device) {
    this.store = store;
    this.owner = owner;
    this.device = device;
    length = device.memory.getLength();
  }

  /** Returns the size in bytes. */
  public long getLength() {
    return length;
  }

  /** Returns where the bytes are at this moment. */
  public Location getLocation() {
    return store.catalog.locate(this);
  }

  /** Pins for the default stream; see {@link #pin(Cuda.Stream)}. */
  public DeviceMemoryBuffer pin() {
    return pin(Cuda.DEFAULT_STREAM);
  }

  /**
   * Brings the bytes to the device, and keeps them at one address until the returned buffer and its slices are closed.
   * Work on {@code stream} is ordered after that of every pin closed before, and may still be queued when this one is
   * closed. Pins that are open together are not ordered against each other.
   *
   * <p>Bringing a spilled buffer back waits for the stream. Closing a pin on another thread, or after its stream,
   * waits for the device. A stream from {@link Cuda.Stream#wrap} must outlive the pin.
   *
   * @throws OutOfMemoryError if the device has no room for it
   * @throws SpillException if its file is damaged
   * @throws IllegalStateException if it is closed
   */
  public DeviceMemoryBuffer pin(Cuda.Stream stream) {
    store.requireDevice();
    StreamUse use = new StreamUse(stream);
    DeviceCopy copy = store.catalog.pinIfOnDevice(this);
    return Pin.open(store, this, copy != null ? copy : store.spiller.restoreAndPin(this, use), use);
  }

  /** Keeps this buffer open when the task that made it ends. Closing it is then up to the caller. */
  public SpillableBuffer outliveTask() {
    if (owner != null) {
      owner.spillables.remove(this);
    }
    return this;
  }

  /**
   * Frees the bytes wherever they are, as soon as no pin is open. For a buffer that was used on several streams, this
   * may wait for their queued work. Closing again does nothing.
   */
  @Override
  public void close() {
    outliveTask();
    store.catalog.close(this);
  }

  @Override
  public String toString() {
    return "spillable buffer of " + length + " bytes";
  }
}
