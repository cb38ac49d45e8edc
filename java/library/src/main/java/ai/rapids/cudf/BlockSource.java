package ai.rapids.cudf;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import rmmrs.internal.holders.HeldMemory;
import rmmrs.internal.spill.Route;
import rmmrs.internal.spill.SpillSupport;

/**
 * A native resource as a buffer sees it: where its block came from, and where it returns to.
 *
 * <p>The small object behind {@link #pointer} is freed only once this one has been collected. Buffers and running
 * calls refer to this object, so they can never meet a dangling pointer, and they need no shared reference count.
 */
class BlockSource extends HeldMemory {
  /** Starts at random, so that neither a made-up handle nor one from another class loader is valid. */
  private static final AtomicLong NEXT_HANDLE =
      new AtomicLong(ThreadLocalRandom.current().nextLong(1L << 60, 1L << 61));
  private static final Map<Integer, BlockSource> PLAIN_BY_DEVICE = new ConcurrentHashMap<>();

  final long handle = NEXT_HANDLE.getAndIncrement();
  /** Pass it to native code only together with this object. */
  final long pointer;
  /** How much a thread's live bytes may grow here before it captures a call site. */
  volatile long growthStep = 16 << 20;
  private final ActionCleaner destroyer;
  private Route route = Route.WITHOUT_STORE;

  BlockSource(long pointer) {
    this.pointer = pointer;
    destroyer = ActionCleaner.watch(this, "resource", () -> destroy(pointer));
    destroyer.noWarnLeakExpected();
    destroyer.mayWaitForNextDaemon = true;
  }

  /** Plain memory of the calling thread's device. */
  static BlockSource plain() {
    NativeLibrary.startForAllocator();
    return PLAIN_BY_DEVICE.computeIfAbsent(
        bindDevice(ThreadDevice.choice()), device -> new BlockSource(plainMemory(device)));
  }

  final int device() {
    return deviceOf(pointer);
  }

  final Route route() {
    Route known = route;
    if (known.version != SpillSupport.routesVersion) {
      known = SpillSupport.get().findRoute(this);
      route = known;
    }
    return known;
  }

  @Override
  public final Census takeCensus(boolean isPresent) {
    return new SlotCensus(device(), isPresent);
  }

  @Override
  public final long buffersMade() {
    return ThreadStates.buffersMade();
  }

  /** The native side refers to a Java object, and so to its class loader, until it is destroyed. */
  final void noteJavaReference() {
    destroyer.mayWaitForNextDaemon = false;
  }

  /** A shortage is thrown as {@link Refused}. */
  final long allocate(long size, StreamIdentity stream) {
    return RmmByteSize.checked(size) == 0 ? 0 : allocateBlock(pointer, size, stream.handle, stream.idHere());
  }

  /** Returns the bytes of the live blocks that have overflowed, or -1 if none can. */
  final long overflowedBytes() {
    return overflowedBytes(pointer);
  }

  /** Repeats a request that every handler has given up on. None is asked again. */
  final long overflow(long size, StreamIdentity stream) {
    return allocateAsLastResort(pointer, size, stream.handle, stream.idHere());
  }

  /** Switches the thread to the adopted device if there is one, and returns its device. */
  static native int bindDevice(int choice);

  static native long bytesOfNativeClients(int device);

  /** Describes the native blocks and calls that are outstanding, or returns null. */
  static native String describeNativeClients();

  private static native long plainMemory(int device);

  private static native void destroy(long pointer);

  private native int deviceOf(long self);

  private native long allocateBlock(long self, long size, long streamHandle, long streamId);

  private native long allocateAsLastResort(long self, long size, long streamHandle, long streamId);

  private native long overflowedBytes(long self);
}
