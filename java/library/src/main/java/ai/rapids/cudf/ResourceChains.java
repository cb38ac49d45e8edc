package ai.rapids.cudf;

import rmmrs.internal.Settings;

/** Has the native builder make the chain of an allocation mode, and gives each layer its Java class. */
final class ResourceChains {
  /** In the order of builder.rs. */
  private enum Kind { DEVICE, MANAGED, DRIVER_POOL, POOL, ARENA, LIMIT, LOG, TRACKER }

  private static final long ASYNC_UNIT = 512;

  private ResourceChains() {}

  /** Each size is an array of one, or null for the default. */
  static RmmDeviceMemoryResource build(int mode, long[] initialSize, long[] maximumSize, Rmm.LogConf log) {
    NativeLibrary.startForAllocator();
    long[] built = buildLayers(ThreadDevice.choice(), mode, initialSize, maximumSize, Settings.remap(), log != null,
        log == null ? null : log.path, log != null && log.toStdout);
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
      case LOG: return new RmmLoggingResourceAdaptor<>(below, layer);
      default: return new RmmTrackingResourceAdaptor<>(below, layer, null);
    }
  }

  private static RmmDeviceMemoryResource inner(RmmDeviceMemoryResource layer) {
    return layer instanceof RmmWrappingDeviceMemoryResource
        ? ((RmmWrappingDeviceMemoryResource<?>) layer).getWrapped() : null;
  }

  /** The size of the largest pool in a chain, or -1. */
  static long poolSize(RmmDeviceMemoryResource chain) {
    long size = -1;
    for (RmmDeviceMemoryResource layer = chain; layer != null; layer = inner(layer)) {
      if (layer instanceof RmmPoolMemoryResource) {
        size = Math.max(size, ((RmmPoolMemoryResource<?>) layer).getMaxSize());
      } else if (layer instanceof RmmArenaMemoryResource) {
        size = Math.max(size, ((RmmArenaMemoryResource<?>) layer).getSize());
      } else if (layer instanceof RmmCudaAsyncMemoryResource) {
        size = Math.max(size, ((RmmCudaAsyncMemoryResource) layer).getSize());
      }
    }
    return size;
  }

  static native void validate(int mode, long[] initialSize, long[] maximumSize);

  /** Returns the two sizes, and then the kind and the pointer of each layer, innermost first. */
  private static native long[] buildLayers(int choice, int mode, long[] initialSize, long[] maximumSize, boolean remap,
      boolean logs, String logPath, boolean toStdout);
}
