package ai.rapids.cudf;

import rmmrs.internal.Settings;

/** Has the native builder make the chain of an allocation mode, and gives each layer its Java class. */
final class ResourceChains {
  /** In the order of builder.rs. */
  private enum Kind { DEVICE, MANAGED, DRIVER_POOL, POOL, ARENA, LIMIT, OVERFLOW, LOG, TRACKER }

  private static final long ASYNC_UNIT = 512;

  private ResourceChains() {}

  /** Each size is an array of one, or null for the default. */
  static RmmDeviceMemoryResource build(
      int mode, long[] initialSize, long[] maximumSize, long deviceHeadroom, Rmm.LogConf log, boolean exactLogName) {
    NativeLibrary.startForAllocator();
    long overflowBytes = Settings.overflowBytes(0);
    if (overflowBytes != 0) {
      NativePinned.reserveHeap();
    }
    long[] built = buildLayers(ThreadDevice.choice(), mode, initialSize, maximumSize, deviceHeadroom, Settings.remap(),
        Settings.decayMillis(), overflowBytes, log != null, exactLogName, log == null ? null : log.path,
        log != null && log.toStdout);
    NativeResource layer = null;
    RmmDeviceMemoryResource chain = null;
    for (int at = 2; at < built.length; at += 2) {
      layer = new NativeResource(built[at + 1], layer);
      chain = wrap(Kind.values()[(int) built[at]], layer, chain, built[0], built[1]);
    }
    return chain;
  }

  private static RmmDeviceMemoryResource wrap(
      Kind kind, NativeResource layer, RmmDeviceMemoryResource below, long initialSize, long maximumSize) {
    switch (kind) {
      case DEVICE: return new RmmCudaMemoryResource(layer);
      case MANAGED: return new RmmManagedMemoryResource(layer);
      case DRIVER_POOL: return new RmmCudaAsyncMemoryResource(initialSize, maximumSize, layer);
      case POOL: return new RmmPoolMemoryResource<>(below, initialSize, maximumSize, layer);
      case ARENA: return new RmmArenaMemoryResource<>(below, maximumSize, false, layer);
      case LIMIT: return new RmmLimitingResourceAdaptor<>(below, maximumSize, ASYNC_UNIT, layer);
      case OVERFLOW: return new RmmOverflowResourceAdaptor<>(below, layer);
      case LOG: return new RmmLoggingResourceAdaptor<>(below, layer);
      default: return new RmmTrackingResourceAdaptor<>(below, layer, null);
    }
  }

  static native void validate(int mode, long[] initialSize, long[] maximumSize);

  /** Returns the two sizes, and then the kind and the pointer of each layer, innermost first. */
  private static native long[] buildLayers(int choice, int mode, long[] initialSize, long[] maximumSize,
      long deviceHeadroom, boolean remap, long decayMillis, long overflowBytes, boolean logs, boolean exactLogName,
      String logPath, boolean toStdout);
}
