package ai.rapids.cudf;

/** Pinned pools by number, and the fallbacks behind them. */
final class NativePinned {
  private NativePinned() {}

  /** Takes what the Java heap may grow to out of the budget of pinned memory. */
  static void reserveHeap() {
    reserve(Runtime.getRuntime().maxMemory());
  }

  private static native void reserve(long bytes);

  static native long create(int choice, long initialSize, long maximumSize, int threads);

  static native long createWithoutSize(int choice, int threads);

  /** Those of a chain read 0. */
  static native long figure(String name);

  static native void requirePossible(long size);

  static native void release(long pool);

  static native long allocate(long pool, long size);

  static native void free(long pool, long address, long size);

  static native long prefer(long pool);

  static native boolean configureDefault(int choice, long size);

  static native long allocateWithFallback(int choice, long size);

  static native void freeWithFallback(long address, long size);
}
