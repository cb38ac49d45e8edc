package ai.rapids.cudf;

import java.io.File;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.IntToLongFunction;
import java.util.function.Supplier;
import java.util.function.ToLongFunction;
import rmmrs.internal.Settings;
import rmmrs.internal.holders.PeakHolders;
import rmmrs.internal.spill.Limit;

/** One layer of a native chain. The natives named {@code new...} return the pointer of a new layer over this one. */
final class NativeResource extends BlockSource {
  // Whose an event adaptor's handler is, as in hooks.rs.
  static final int USERS_OWN = 0;
  static final int DEVICE_HANDLER = 1;
  static final int SPILL_STORE = 2;

  private static final Map<Long, NativeResource> OPEN = new ConcurrentHashMap<>();

  /** The next layer down, or null. */
  final NativeResource upstream;
  /** The wrapper of this layer if it is a tracker. */
  volatile RmmTrackingResourceAdaptor<?> tracker;
  /** The size that this layer was given if it is a pool, or else -1. */
  volatile long poolSize = -1;
  /** Null unless this layer is a limiter. */
  volatile Limit limit;

  /** Called from callbacks.rs. */
  interface BlockVisitor {
    void visit(long address, long size, String stack);
  }

  NativeResource(long pointer, NativeResource upstream) {
    super(pointer);
    this.upstream = upstream;
    OPEN.put(handle, this);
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

  static NativeResource leaf(IntToLongFunction create) {
    NativeLibrary.startForAllocator();
    return new NativeResource(create.applyAsLong(ThreadDevice.choice()), null);
  }

  static File defaultLogFile() {
    String name = System.getenv().getOrDefault("RMM_LOG_FILE", "");
    if (name.isEmpty()) {
      throw new IllegalArgumentException("No log file was given, and RMM_LOG_FILE is not set");
    }
    return new File(name);
  }

  NativeResource wrap(ToLongFunction<NativeResource> create) {
    return new NativeResource(create.applyAsLong(this), this);
  }

  /** Returns the wrapper of the chain's outermost tracker, or null. */
  RmmTrackingResourceAdaptor<?> findTracker() {
    return tracker != null || upstream == null ? tracker : upstream.findTracker();
  }

  @Override
  public PeakHolders peakHolders() {
    RmmTrackingResourceAdaptor<?> found = findTracker();
    return found == null ? null : found.peakHolders;
  }

  long largestPoolSize() {
    return Math.max(poolSize, upstream == null ? -1 : upstream.largestPoolSize());
  }

  /** Whether a layer is this one or lies under it. */
  boolean contains(NativeResource layer) {
    return layer == this || upstream != null && upstream.contains(layer);
  }

  long handleIfOpen() {
    return OPEN.containsKey(handle) ? handle : 0;
  }

  void close() {
    if (OPEN.remove(handle) != null) {
      closeLayer();
    }
  }

  static native long newDirect(int choice, boolean managed);

  static native long newAsync(int choice, long size, long releaseThreshold, boolean fabric, boolean ipc);

  static native long newSystem(int choice);

  static native long newHeadroom(int choice, long headroom);

  static native long newCallback(int choice, Object bridge);

  long newPool(long initialSize, long maximumSize, boolean dumpOnFailure) {
    return makePool(initialSize, maximumSize, Settings.remap(), dumpOnFailure, Settings.decayMillis());
  }

  private native long makePool(
      long initialSize, long maximumSize, boolean remap, boolean dumpOnFailure, long decayMillis);

  native long newFixedSize(long blockSize, long blocks);

  native long newBinning();

  /** A null bin is made of fixed-size blocks. */
  native void addBin(long size, NativeResource bin);

  native long newLimiter(long limit, long alignment);

  native long limitedBytes();

  /** With -1, the budget of pinned memory is the limit. */
  native long newOverflow(long maximumBytes);

  /** Without a path, {@code toStdout} chooses between the standard streams. */
  native long newLogger(String path, boolean toStdout, boolean flushEveryRow);

  native void flushLogger();

  native String loggerFile();

  /** Null ends the logs. */
  native void setChainLog(String path);

  native String chainLogFile();

  native long newTracker();

  // These four are called often, and so take the pointer instead of reading it through JNI.

  native long totalBytes(long self);

  native long peakBytes(long self);

  native long scopedPeak(long self);

  native void resetScope(long self, long value);

  /** Whether each block of {@code source} is also one of this layer's. */
  native boolean seesBlocksOf(BlockSource source);

  native long newListing(Supplier<String> describeCaller);

  native void listBlocks(BlockVisitor visitor);

  /** Without a tracker, the handler is a mere failure callback. */
  native long newEventAdaptor(
      NativeResource tracker, RmmEventHandler handler, long[] rise, long[] fall, boolean debug, int owner);

  native long newAligned(long alignment, long threshold);

  native long newPrefetch();

  native long newStatistics();

  native void pushStatistics();

  native long[] popStatistics();

  native long[] readStatistics(int depth);

  native int exportPool();

  native byte[] exportBlock(long address);

  native boolean isStreamOrdered();

  native boolean canFreeMemoryOf(NativeResource maker);

  native long trimLayer(long bytesToKeep);

  native long trimChain(long bytesToKeep);

  /** Null without a pool. */
  native long[] snapshot();

  native long figure(String name);

  /** Negative unless a pool alone decides whether this chain has room. */
  native long chunkIfPlaced();

  native long[] growWindow(long[] query);

  /** 0 if there would be none. */
  native long windowIfFreed(long[] bounds, long size);

  private native void closeLayer();
}
