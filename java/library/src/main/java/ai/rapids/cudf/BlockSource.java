package ai.rapids.cudf;

import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;

/**
 * A native resource as a buffer sees it: where its block came from, and where it returns to.
 *
 * <p>The small object behind {@link #pointer} is freed only once this one has been collected. Buffers and running
 * calls refer to this object, so they can never meet a dangling pointer, and they need no shared reference count.
 */
class BlockSource {
  /** Starts at random, so that neither a made-up handle nor one from another class loader is valid. */
  private static final AtomicLong NEXT_HANDLE =
      new AtomicLong(ThreadLocalRandom.current().nextLong(1L << 60, 1L << 61));
  private static final Map<Integer, BlockSource> PLAIN_BY_DEVICE = new ConcurrentHashMap<>();

  final long handle = NEXT_HANDLE.getAndIncrement();
  /** Pass it to native code only together with this object. */
  final long pointer;
  /** How much a thread's live bytes may grow here before it captures a call site. */
  volatile long growthStep = 16 << 20;
  volatile FailureReport lastFailure;
  private final ActionCleaner destroyer;

  BlockSource(long pointer) {
    this.pointer = pointer;
    destroyer = ActionCleaner.watch(this, "resource", () -> Rmm.nativeDestroy(pointer));
    destroyer.noWarnLeakExpected();
    destroyer.mayWaitForNextDaemon = true;
  }

  /** Plain memory of the calling thread's device. */
  static BlockSource plain() {
    NativeLibrary.startForAllocator();
    return PLAIN_BY_DEVICE.computeIfAbsent(
        Rmm.nativeBindDevice(ThreadDevice.choice()), device -> new BlockSource(Rmm.nativePlainMemory(device)));
  }

  final int device() {
    return Rmm.nativeDevice(this, pointer);
  }

  /** Null without a tracker. */
  PeakHolders peakHolders() {
    return null;
  }

  /** The native side refers to a Java object, and so to its class loader, until it is destroyed. */
  final void noteJavaReference() {
    destroyer.mayWaitForNextDaemon = false;
  }

  /** A shortage is thrown as {@link Refused}. */
  final long allocate(long size, StreamIdentity stream) {
    return RmmByteSize.checked(size) == 0 ? 0 : Rmm.nativeAllocate(this, pointer, size, stream.handle, stream.idHere());
  }
}
