package ai.rapids.cudf;

import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;

/**
 * One layer of a native resource chain.
 *
 * <p>Closing gives back what the layer holds, but the small object behind {@link #pointer} is freed only once
 * this one has been collected. Buffers and running calls refer to this object, so they can never meet a
 * dangling pointer, and they need no shared reference count.
 */
final class NativeResource {
  /** Starts at random, so that neither a made-up handle nor one from another class loader is valid. */
  private static final AtomicLong NEXT_HANDLE =
      new AtomicLong(ThreadLocalRandom.current().nextLong(1L << 60, 1L << 61));
  private static final Map<Long, NativeResource> OPEN = new ConcurrentHashMap<>();
  private static final Map<Integer, NativeResource> PLAIN_BY_DEVICE = new ConcurrentHashMap<>();

  final long handle = NEXT_HANDLE.getAndIncrement();
  /** This chain without the event handlers on its outside. */
  final NativeResource withoutHandlers;
  /** The outermost tracker that counts this layer's blocks, or null. */
  private final NativeResource tracker;
  /** Pass it to native code only together with this object. */
  final long pointer;
  /** The layer under an adaptor, which sees the very same blocks; otherwise null. */
  private final NativeResource adapted;
  /** Every layer that this one allocates from directly. */
  final List<NativeResource> sources = new CopyOnWriteArrayList<>();
  final int device;
  /** Set before shutdown looks for open buffers, so an allocation that it cannot see yet undoes itself. */
  private volatile boolean shuttingDown;

  /** {@code SOURCE} makes blocks of its own; the others pass on those of their upstream. */
  private enum Role { SOURCE, ADAPTOR, TRACKER, HANDLER }

  /** Makes a native layer over another, and returns its pointer. */
  interface Layering {
    long over(NativeResource owner, long upstream);
  }

  private NativeResource(long pointer, NativeResource upstream, Role role) {
    this.pointer = pointer;
    withoutHandlers = role == Role.HANDLER ? upstream.withoutHandlers : this;
    adapted = role == Role.SOURCE ? null : upstream;
    tracker = role == Role.TRACKER ? this : adapted == null ? null : adapted.tracker;
    if (upstream != null) {
      sources.add(upstream);
    }
    device = deviceOf(pointer);
    ActionCleaner.watch(this, "resource", () -> destroy(pointer)).noWarnLeakExpected();
    OPEN.put(handle, this);
  }

  private NativeResource(long pointer) {
    this(pointer, null, Role.SOURCE);
  }

  /** Finds the native side of any resource, a user's own forwarding class included. */
  static NativeResource of(RmmDeviceMemoryResource resource) {
    long handle = Objects.requireNonNull(resource, "The resource is null").getHandle();
    NativeResource found = OPEN.get(handle);
    if (found == null) {
      throw new RmmException(resource + (handle == 0 ? " is closed"
          : " has the handle 0x" + Long.toHexString(handle) + ", which is not that of an open resource"));
    }
    return found;
  }

  /** Plain memory of the calling thread's device. */
  static NativeResource plain() {
    NativeLibrary.startForAllocator();
    return PLAIN_BY_DEVICE.computeIfAbsent(NativeCuda.bindDevice(true), device -> direct(false));
  }

  static NativeResource leaf(LongSupplier create) {
    NativeLibrary.startForAllocator();
    return new NativeResource(create.getAsLong());
  }

  static NativeResource direct(boolean managed) {
    return leaf(() -> newDirect(managed));
  }

  /** {@code sharing} is 0 for none, 1 for fabric handles and 2 for a file descriptor. */
  static NativeResource async(long size, long releaseThreshold, int sharing) {
    return leaf(() -> newAsync(size, releaseThreshold, sharing));
  }

  NativeResource adapt(Layering adaptor) {
    return new NativeResource(adaptor.over(this, pointer), this, Role.ADAPTOR);
  }

  /** For a layer that cuts this one's blocks into its own. */
  NativeResource carve(Layering resource) {
    return new NativeResource(resource.over(this, pointer), this, Role.SOURCE);
  }

  /** Whether each of this layer's blocks is also one of {@code layer}'s. */
  boolean passesThrough(NativeResource layer) {
    return this == layer || adapted != null && adapted.passesThrough(layer);
  }

  boolean drawsOn(NativeResource layer) {
    return this == layer || sources.stream().anyMatch(source -> source.drawsOn(layer));
  }

  static long checkedSize(long size) {
    if (size < 0) {
      throw new IllegalArgumentException("The size must not be negative, but is " + size);
    }
    return size;
  }

  NativeResource pooled(long initialSize, long maximumSize, boolean dumpOnFailure) {
    return carve((owner, upstream) -> newPool(upstream, initialSize, maximumSize, Settings.remap(), dumpOnFailure));
  }

  NativeResource limited(long limit, long alignment) {
    return adapt((owner, upstream) -> newLimiter(upstream, limit, alignment));
  }

  NativeResource logged(Rmm.LogConf conf, boolean flushEveryRow) {
    String path = conf.file == null ? null : conf.file.getAbsolutePath();
    return adapt((owner, upstream) -> newLogger(upstream, path, conf.toStdout, flushEveryRow));
  }

  NativeResource tracked() {
    return new NativeResource(newTracker(pointer), this, Role.TRACKER);
  }

  NativeResource handled(NativeResource tracker, RmmEventHandler handler, long[] rise, long[] fall, boolean debug) {
    long adaptor = newEventAdaptor(pointer, tracker, tracker.pointer, handler, rise, fall, debug);
    return new NativeResource(adaptor, this, Role.HANDLER);
  }

  long allocate(long size, StreamIdentity stream) {
    return checkedSize(size) == 0 ? 0 : Rmm.allocateFrom(this, pointer, size, stream.handle, stream.id);
  }

  void free(long address, long size, long streamHandle, long streamId) {
    if (address != 0) {
      Rmm.freeTo(this, pointer, address, size, streamHandle, streamId);
    }
  }

  /**
   * Frees a block of {@code source} while this is the current resource. Handlers come and go while buffers
   * are open, and a free is reported to the one that watches its tracker by then.
   */
  void freeFrom(NativeResource source, long address, long size, long streamHandle, long streamId) {
    if (source.withoutHandlers == withoutHandlers) {
      free(address, size, streamHandle, streamId);
    } else if (withoutHandlers != this && tracker != null && tracker == source.tracker && address != 0) {
      NativeResource inner = source.withoutHandlers;
      freeAndReport(pointer, inner, inner.pointer, address, size, streamHandle, streamId);
    } else {
      source.free(address, size, streamHandle, streamId);
    }
  }

  void setShuttingDown(boolean value) {
    withoutHandlers.shuttingDown = value;
  }

  void requireNoShutdown() {
    if (withoutHandlers.shuttingDown) {
      throw new RmmException("RMM is being shut down");
    }
  }

  long totalBytes() {
    return readTracker(pointer, 0);
  }

  long peakBytes() {
    return readTracker(pointer, 1);
  }

  long scopedPeakBytes() {
    return readTracker(pointer, 2);
  }

  void resetScope(long value) {
    resetScope(pointer, value);
  }

  long trim(long bytesToKeep) {
    return trim(pointer, bytesToKeep);
  }

  RmmPoolSnapshot snapshot() {
    long[] figures = snapshot(pointer);
    return figures == null ? null : new RmmPoolSnapshot(figures);
  }

  long handleIfOpen() {
    return OPEN.containsKey(handle) ? handle : 0;
  }

  void close() {
    if (OPEN.remove(handle) != null) {
      closeLayer(pointer);
    }
  }

  private static native long newDirect(boolean managed);

  private static native long newAsync(long size, long releaseThreshold, int sharing);

  private static native void destroy(long pointer);

  // Being instance methods keeps this object, and so the pointer, alive while they run.

  private native long newPool(long upstream, long initial, long maximum, boolean remap, boolean dumpOnFailure);

  private native long newLimiter(long upstream, long limit, long alignment);

  private native long newLogger(long upstream, String path, boolean toStdout, boolean flushEveryRow);

  private native long newTracker(long upstream);

  private native long newEventAdaptor(long upstream, NativeResource trackerOwner, long tracker,
      RmmEventHandler handler, long[] rise, long[] fall, boolean debug);

  private native void freeAndReport(
      long adaptor, NativeResource sourceOwner, long source, long address, long size, long streamHandle, long streamId);

  private native int deviceOf(long resource);

  private native long readTracker(long tracker, int which);

  private native void resetScope(long tracker, long value);

  private native long trim(long resource, long bytesToKeep);

  private native long[] snapshot(long resource);

  private native void closeLayer(long resource);
}
