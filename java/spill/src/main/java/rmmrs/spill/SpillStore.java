package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmDeviceMemoryResource;
import ai.rapids.cudf.RmmDevices;
import java.util.Objects;
import org.slf4j.LoggerFactory;

/**
 * Holds spillable buffers, and is {@link Rmm}'s event handler: any allocation that fails moves idle ones off the
 * device, least recently used first. Every method may be called from any thread.
 *
 * <pre>{@code
 * Rmm.initialize(RmmAllocationMode.POOL, null, 8L << 30);
 * try (SpillStore store = SpillStore.install(new SpillOptions());
 *      SpillableBuffer batch = store.allocate(1L << 30, stream)) {
 *   ...
 * }
 * }</pre>
 */
public final class SpillStore implements AutoCloseable {
  private static volatile SpillStore installed;

  final Tally tally = new Tally();
  final long waitNanos;
  final Arbiter arbiter;
  final Catalog catalog;
  final Spiller spiller;
  private final SpillFolders folders;
  private final int device = Cuda.getDevice();
  private RmmDeviceMemoryResource handlerLayer;

  private SpillStore(SpillOptions options, SpillFolders folders) {
    this.folders = folders;
    waitNanos = options.waitNanos;
    arbiter = new Arbiter(waitNanos, tally);
    catalog = new Catalog(options, arbiter::advanceEpoch);
    spiller = new Spiller(catalog, folders, tally, waitNanos);
  }

  /**
   * Sets up the process's store, on the device of the initialized {@link Rmm}. A failure leaves nothing behind.
   *
   * @throws ai.rapids.cudf.RmmException if {@link Rmm} is not initialized, or has an event handler
   * @throws IllegalStateException if a store is installed already
   * @throws SpillException if a directory cannot be written to
   */
  public static synchronized SpillStore install(SpillOptions options) {
    if (installed != null) {
      throw new IllegalStateException("A spill store is installed already; close it first");
    }
    SpillFolders folders = new SpillFolders(options.directories);
    try {
      SpillStore store = new SpillStore(options, folders);
      Rmm.setEventHandler(new ShortageHandler(store));
      store.handlerLayer = Rmm.getCurrentDeviceResource();
      installed = store;
      return store;
    } catch (RuntimeException | Error e) {
      folders.close();
      throw e;
    }
  }

  /**
   * Returns the installed store.
   *
   * @throws IllegalStateException if there is none
   */
  public static SpillStore current() {
    SpillStore store = installed;
    if (store == null) {
      throw new IllegalStateException("No spill store is installed. Call SpillStore.install, or on Spark set "
          + "spark.plugins=rmmrs.spark.RmmPlugin and call this from a task");
    }
    return store;
  }

  static SpillStore currentOrNull() {
    return installed;
  }

  /** Allocates a spillable buffer whose bytes are undefined; see {@link #adopt}. */
  public SpillableBuffer allocate(long size, Cuda.Stream stream) {
    requireOpen();
    DeviceMemoryBuffer memory = Rmm.alloc(size, stream);
    try {
      return adopt(memory, stream);
    } catch (RuntimeException | Error e) {
      memory.close();
      throw e;
    }
  }

  /**
   * Takes over a whole allocation, not a slice. The caller must neither use nor close it afterwards. If this
   * throws, it is still the caller's. On a thread with a {@link MemoryTask}, the result belongs to that task.
   *
   * @param stream the stream that the buffer was allocated on, whose queued work may still use it; null for the default
   * @throws IllegalArgumentException if the buffer is closed, or has slices or other references
   */
  public SpillableBuffer adopt(DeviceMemoryBuffer buffer, Cuda.Stream stream) {
    requireOpen();
    requireDevice();
    int references = Objects.requireNonNull(buffer, "buffer").getRefCount();
    if (references != 1) {
      throw new IllegalArgumentException(
          "Only a buffer with one reference can be made spillable, but " + buffer + " has " + references);
    }
    MemoryTask owner = MemoryTask.currentOrNull();
    DeviceCopy copy = new DeviceCopy(buffer, new StreamUse(stream));
    SpillableBuffer spillable = new SpillableBuffer(this, owner, copy);
    if (!catalog.add(spillable)) {
      copy.disown();
      throw closedError();
    }
    if (owner != null) {
      owner.spillables.add(spillable);
    }
    return spillable;
  }

  /**
   * Spills ahead of need, until at least {@code bytes} have left the device or nothing more can.
   *
   * @return the bytes that left
   * @throws SpillException if a buffer cannot be moved; it then stays where it is
   */
  public long spill(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("The bytes to spill must not be negative, but are " + bytes);
    }
    requireDevice();
    return spiller.spill(bytes);
  }

  /**
   * Starts a task on the calling thread. Of two tasks, the one opened first is the older.
   *
   * @param name names the task in its report and in errors
   * @throws IllegalStateException if the thread has an open task
   */
  public MemoryTask openTask(String name) {
    requireOpen();
    return MemoryTask.open(this, Objects.requireNonNull(name, "name"));
  }

  /** Closes every buffer that is still open, removes the spill folders, and clears {@link Rmm}'s handler. */
  @Override
  public void close() {
    synchronized (SpillStore.class) {
      if (installed != this) {
        return;
      }
      if (RmmDevices.getResource(device) == handlerLayer) {
        RmmDevices.callOn(device, () -> {
          Rmm.clearEventHandler();
          return null;
        });
      }
      installed = null;
    }
    try {
      int left = catalog.closeAll();
      if (left > 0) {
        LoggerFactory.getLogger(SpillStore.class).info("Closed {} spillable buffer(s) with their store", left);
      }
    } finally {
      folders.close();
      spiller.close();
    }
  }

  void requireDevice() {
    int own = Cuda.getDevice();
    if (own != device) {
      throw new IllegalStateException("The spill store is on device " + device + ", but this thread is on " + own);
    }
  }

  private void requireOpen() {
    if (installed != this) {
      throw closedError();
    }
  }

  private static IllegalStateException closedError() {
    return new IllegalStateException("The spill store is closed");
  }
}
