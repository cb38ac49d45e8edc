package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import java.util.Objects;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.leaks.BufferObserver;
import rmmrs.internal.spill.SpillSupport;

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
  /** For the report of its task or tenant, should it be leaked. Null without either. */
  final Holding origin;
  /** Null without a tenant. */
  final TenantAccount account;
  /** The limiting resource that it came from, or null. */
  final Object source;
  private final SpillStore store;
  private final MemoryTask owner;

  // The catalog guards these. A buffer on the device keeps its copy on the host or on disk until it may be written.
  volatile DeviceCopy device;
  HostMemoryBuffer host;
  SpillFile file;
  volatile int pins;
  /** Threads that are finding device memory for it. */
  int restorers;
  /** One thread has claimed the buffer, and may read the first three without the lock. */
  boolean moving;
  boolean isLeaving;
  /** Those that count it as movable, or null. */
  Budget[] movableIn;
  boolean closed;

  // Its place among the idle buffers.
  long priority;
  /** One for each of its budgets, or one for the host. */
  IdleBuffers.Entry[] entries = Listings.NO_ENTRIES;
  boolean isListed;
  /** What has been spilled again since its last use, because it was too large for the request. */
  long sparedBytes;
  boolean wasRestored;

  SpillableBuffer(SpillStore store, MemoryTask owner, MemoryBuffer bytes, TenantAccount account, Object source) {
    this.account = account;
    this.source = source;
    this.store = store;
    this.owner = owner;
    length = bytes.getLength();
    origin = owner == null && account == null ? null : SpillSupport.get().holdingOf(bytes);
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
    return pin(stream, true);
  }

  /** Pins for the default stream; see {@link #pinReadOnly(Cuda.Stream)}. */
  public DeviceMemoryBuffer pinReadOnly() {
    return pinReadOnly(Cuda.DEFAULT_STREAM);
  }

  /**
   * Like {@link #pin(Cuda.Stream)}, for work that only reads. A buffer that was spilled keeps that copy, so it leaves
   * the device again without being written. Nothing stops a write through this pin, but it may be lost.
   */
  public DeviceMemoryBuffer pinReadOnly(Cuda.Stream stream) {
    return pin(stream, false);
  }

  /**
   * Copies a range into a host or device buffer from wherever the bytes are, without bringing this buffer back. The
   * copy comes after the work of every closed pin and after what is queued on {@code stream}, and is done on return.
   *
   * @throws IndexOutOfBoundsException if the range does not lie within both buffers
   * @throws SpillException if the file is damaged in that range; the target may then be partly written
   * @throws IllegalStateException if it is closed
   */
  public void read(long offset, MemoryBuffer target, long targetOffset, long count, Cuda.Stream stream) {
    requireRange(offset, count, length, this);
    requireRange(targetOffset, count, Objects.requireNonNull(target, "target").getLength(), target);
    store.requireDevice();
    store.restorer.read(this, offset, target, targetOffset, count, new StreamUse(stream));
  }

  /**
   * Sets how long the buffer stays: those of lower priority leave the device, and then the host, before it. All start
   * at 0. It may still leave early if it lies between such buffers and a request needs them all gone.
   *
   * @throws IllegalStateException if it is closed
   */
  public SpillableBuffer setPriority(long priority) {
    store.catalog.setPriority(this, priority);
    return this;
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
    BufferObserver observer = BufferObserver.current;
    if (observer != null) {
      observer.onClosed(this, false);
    }
    outliveTask();
    if (account != null) {
      account.spillables.remove(this);
    }
    store.catalog.close(this);
  }

  @Override
  public String toString() {
    return "spillable buffer of " + length + " bytes";
  }

  boolean belongsToATask() {
    return owner != null && owner.spillables.contains(this);
  }

  /** Pinning an idle buffer takes memory from those who wait, as an allocation does. */
  private DeviceMemoryBuffer pin(Cuda.Stream stream, boolean mayWrite) {
    store.requireDevice();
    StreamUse use = new StreamUse(stream);
    Pin pin = new Pin(store, this, use);
    TaskThread self = TaskThread.lastKnown();
    DeviceCopy resident = device;
    if (self == null || resident == null || self.allocations > 0) {
      return open(pin, use, mayWrite);
    }
    DeviceMemoryBuffer view = null;
    try {
      self.awaitTurn(pins > 0 ? 0 : length, resident.budgets);
      view = open(pin, use, mayWrite);
      return view;
    } finally {
      self.endRequest(view != null);
    }
  }

  private DeviceMemoryBuffer open(Pin pin, StreamUse use, boolean mayWrite) {
    DeviceCopy copy = store.catalog.pinIfOnDevice(this, false);
    return pin.open(copy != null ? copy : store.restorer.restoreAndPin(this, use), mayWrite);
  }

  private static void requireRange(long offset, long count, long length, Object buffer) {
    if (offset < 0 || count < 0 || offset > length - count) {
      throw new IndexOutOfBoundsException(count + " bytes at offset " + offset + " do not lie within the " + buffer);
    }
  }
}
