package ai.rapids.cudf;

import java.util.function.Supplier;

/** The native side of the resources beyond cuDF's. Each pointer comes with its owner, which keeps it alive. */
final class NativeToolbox {
  private NativeToolbox() {}

  static native long newSystem();

  static native long newHeadroom(long headroom);

  static native long newCallback(Object bridge);

  static native long newFixedSize(NativeResource owner, long upstream, long blockSize, long blocks);

  static native long newBinning(NativeResource owner, long upstream);

  static native void addBin(NativeResource owner, long binning, long size, NativeResource binOwner, long bin);

  static native long newPrefetch(NativeResource owner, long upstream);

  static native long newFailureCallback(NativeResource owner, long upstream, RmmEventHandler handler);

  static native long newStatistics(NativeResource owner, long upstream);

  static native void pushStatistics(NativeResource owner, long adaptor);

  /** A negative depth ends the innermost scope and reads that. */
  static native long[] readStatistics(NativeResource owner, long adaptor, int depth);

  static native long newListing(NativeResource owner, long upstream, Supplier<String> describeCaller);

  static native String readListing(NativeResource owner, long listing);

  static native long limitedBytes(NativeResource owner, long limiter);

  /** For a logger or a tracker. A null path stops the log. */
  static native void switchLog(NativeResource owner, long resource, String path);

  static native void flushLog(NativeResource owner, long resource);

  static native int exportPool(NativeResource owner, long resource);

  static native long[] exportBlock(NativeResource owner, long resource, long address);

  static native boolean isStreamOrdered(NativeResource owner, long resource);

  static native boolean canFree(NativeResource owner, long resource, NativeResource otherOwner, long other);
}
