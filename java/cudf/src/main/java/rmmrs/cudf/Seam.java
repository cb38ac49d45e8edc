package rmmrs.cudf;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmDeviceMemoryResource;
import ai.rapids.cudf.RmmEventHandler;
import ai.rapids.cudf.RmmWrappingDeviceMemoryResource;
import java.io.IOException;
import java.util.HashSet;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.LibraryLoader;
import rmmrs.internal.Settings;

/**
 * Where cuDF makes and releases its pools. {@code seam.cpp} replaces those natives of {@link Rmm} with ones that ask
 * the hooks here first. Allocations never come here: they go from cuDF's C++ to the pool.
 */
final class Seam {
  private static final Logger LOG = LoggerFactory.getLogger(CudfPool.class);
  /** Seen by every class loader, which a static field is not. */
  private static final String INSTALLED_MARK = "rmmrs.cudf.installed";
  /** A pool of one chunk would never remap, however large it became. */
  private static final long TWO_CHUNKS = 4 << 20;
  static final long LEFT_TO_CUDF = 0;

  /** cuDF's handles of plain device memory. A pool over anything else would have to allocate through it. */
  private static final Set<Long> PLAIN_MEMORY = ConcurrentHashMap.newKeySet();
  /** Our pools, by the handles that cuDF knows them by. */
  private static final Map<Long, Pool> POOLS = new ConcurrentHashMap<>();

  static volatile DevicePlan plan = new DevicePlan();
  /** That of the latest pool. */
  static volatile int device;
  private static volatile String cudfVersion;
  /** The handles of the event handlers that decide on overflow. Its monitor guards what the pools know of them. */
  private static final Set<Long> HANDLERS = new HashSet<>();

  private static final class Pool {
    final long handle;
    /** The size of one that stands in for the driver's pool, or -1. */
    final long asyncSize;
    final boolean overflows;
    /** What is to be logged when it first becomes current. */
    String news;

    Pool(long handle, long asyncSize, boolean overflows, String news) {
      this.handle = handle;
      this.asyncSize = asyncSize;
      this.overflows = overflows;
      this.news = news;
    }
  }

  private Seam() {}

  static void install(CudfRelease release) {
    if (System.getProperty(INSTALLED_MARK) != null) {
      throw new IllegalStateException("Another class loader has installed its own copy of rmm-rs-cudf in this JVM. "
          + "Put that jar on one class path only, beside cuDF's");
    }
    LibraryLoader.requireNotRelocated(Seam.class, "package rmmrs.cudf");
    LibraryLoader.requireNotRelocated(Rmm.class, "package ai.rapids.cudf");
    requireNativeCudf();
    if (Rmm.isInitialized()) {
      throw new IllegalStateException("cuDF's Rmm is initialized already, with NVIDIA's allocator. Call "
          + "CudfPool.install() before Rmm.initialize; on Spark, name RapidsPoolPlugin first in spark.plugins");
    }
    cudfVersion = release.version;
    try {
      // Not from ai.rapids.cudf.lib-native-dir, which here is cuDF's own setting.
      LibraryLoader.loadFromJar("librmm_rs");
      LibraryLoader.loadFromJar("librmm_rs_cudf_" + release.shell);
      rebind(Rmm.class, PinnedSeam.class);
    } catch (IncompatibleClassChangeError e) {
      throw new IllegalStateException("rmm-rs-cudf does not support cuDF " + release.version + ", which differs from "
          + "the releases that it knows: " + e.getMessage() + ". Use a newer rmm-rs-cudf, or an older cuDF", e);
    } catch (IOException | LinkageError e) {
      throw new IllegalStateException("rmm-rs-cudf could not load its libraries under cuDF " + release.version + ": "
          + e + ". It needs NVIDIA's own build of cuDF, a glibc no older than this jar was built for, and "
          + "a java.io.tmpdir (" + System.getProperty("java.io.tmpdir") + ") that may be written and executed", e);
    }
    System.setProperty(INSTALLED_MARK, release.version);
  }

  /** cuDF only logs a failure to load its library. */
  private static void requireNativeCudf() {
    try {
      Cuda.isPtdsEnabled();
    } catch (LinkageError e) {
      throw new IllegalStateException("cuDF could not load its own native library, and has logged why. Use a cuDF jar "
          + "that is built for this platform, such as the one with the classifier cuda13", e);
    }
  }

  static PoolSnapshot snapshotOfCurrentPool() {
    Pool pool = currentPool();
    long[] figures = pool == null ? null : readSnapshot(pool.handle);
    return figures == null ? null : new PoolSnapshot(figures);
  }

  static long figureOfCurrentPool(String name) {
    Pool pool = currentPool();
    return readFigure(pool == null ? 0 : pool.handle, name);
  }

  private static Pool currentPool() {
    RmmDeviceMemoryResource layer = Rmm.getCurrentDeviceResource();
    while (layer instanceof RmmWrappingDeviceMemoryResource && !POOLS.containsKey(layer.getHandle())) {
      layer = ((RmmWrappingDeviceMemoryResource<?>) layer).getWrapped();
    }
    return layer == null ? null : POOLS.get(layer.getHandle());
  }

  private static void notePlainMemory(long handle) {
    PLAIN_MEMORY.add(handle);
  }

  /** spark-rapids also makes a small pool on the side, which never becomes current and is not worth a line. */
  private static void noteCurrent() {
    Pool pool = currentPool();
    if (pool != null && pool.news != null) {
      LOG.info(pool.news);
      pool.news = null;
    }
    PinnedSeam.noteDeviceChosen();
  }

  private static long newPool(long child, long initialSize, long maximumSize) {
    return PLAIN_MEMORY.contains(child) ? make("POOL", initialSize, maximumSize, false) : LEFT_TO_CUDF;
  }

  private static long newArena(long child, long size, boolean dumpOnFailure) {
    return PLAIN_MEMORY.contains(child) ? make("ARENA", size, size, dumpOnFailure) : LEFT_TO_CUDF;
  }

  private static long newAsync(long size, long releaseThreshold, boolean fabric) {
    return fabric ? LEFT_TO_CUDF : make("CUDA_ASYNC", size, size, false);
  }

  /**
   * The driver's pool has no maximum, and {@code Rmm.initialize} puts a limiter of its size over it. Ours needs to know
   * that limit, so as to grow past it, into what the caller has left free on purpose, only when all else fails.
   * A pool that overflows or explains its refusals must see them, so it keeps to the limit alone. Returns the limit
   * for cuDF's limiter.
   */
  private static long limitFor(long child, long limit) {
    Pool pool = POOLS.get(child);
    if (pool == null || pool.asyncSize != limit) {
      return limit;
    }
    setMaximum(pool.handle, limit);
    boolean mustSeeAll = pool.overflows || LiveBlocks.explaining != null;
    return mustSeeAll && readFigure(pool.handle, "poolMaximumBytes") <= limit ? Long.MAX_VALUE : limit;
  }

  private static RmmEventHandler handlerFor(RmmEventHandler handler) {
    boolean isNeeded = handler != null && POOLS.values().stream().anyMatch(pool -> pool.overflows);
    return isNeeded ? new OverflowHandler(handler) : handler;
  }

  private static void noteHandler(long handle, RmmEventHandler handler) {
    synchronized (HANDLERS) {
      if (handler instanceof OverflowHandler ? HANDLERS.add(handle) : HANDLERS.remove(handle)) {
        POOLS.values().forEach(pool -> setOuterHandler(pool.handle, !HANDLERS.isEmpty()));
      }
    }
  }

  static boolean hasOverflowHandler() {
    synchronized (HANDLERS) {
      return !HANDLERS.isEmpty();
    }
  }

  /** Returns the pool behind a handle that is being released. */
  private static long forget(long handle) {
    PLAIN_MEMORY.remove(handle);
    synchronized (HANDLERS) {
      Pool pool = POOLS.remove(handle);
      return pool == null ? LEFT_TO_CUDF : pool.handle;
    }
  }

  private static long make(String mode, long initialSize, long maximumSize, boolean dumpOnFailure) {
    DevicePlan now = plan;
    if (!now.isEnabled) {
      return LEFT_TO_CUDF;
    }
    boolean isAsync = mode.equals("CUDA_ASYNC");
    boolean isRegistered = now.servesUcx && !isAsync;
    String reason = !Settings.remap() ? "ai.rapids.cudf.pool.remap is false"
        : isRegistered ? "UCX shuffle is on" : now.contiguousBecause;
    long overflow = isRegistered ? 0 : now.overflowBytes == null ? Settings.overflowBytes(0) : now.overflowBytes;
    if (overflow != 0) {
      PinnedSeam.declarePlan();
    }
    selectDevice();
    long pool = createPool(size(initialSize), Math.max(size(maximumSize), isAsync ? TWO_CHUNKS : 0), reason == null,
        dumpOnFailure, now.mapsLater, isAsync, now.decayMillis == null ? Settings.decayMillis() : now.decayMillis,
        overflow, now.overflowAdvice);
    long handle = wrap(pool, Cuda.isPtdsEnabled());
    String news = "cuDF " + cudfVersion + " has an rmm-rs pool of " + (maximumSize >> 20) + " MiB in " + mode
        + " mode, which " + (readFigure(pool, "poolChunkBytes") > 0 ? "remaps" : "is contiguous")
        + (reason == null ? "" : " because " + reason) + (overflow == 0 ? "" : ". It overflows to host memory");
    synchronized (HANDLERS) {
      POOLS.put(handle, new Pool(pool, isAsync ? maximumSize : -1, overflow != 0, news));
      setOuterHandler(pool, !HANDLERS.isEmpty());
    }
    if (isAsync) {
      setMaximum(pool, Long.MAX_VALUE);
    }
    return handle;
  }

  static boolean isOnHostBackend() {
    return System.getenv().getOrDefault("RMM_RS_BACKEND", "").trim().equalsIgnoreCase("host");
  }

  static void selectDevice() {
    if (isOnHostBackend()) {
      LOG.warn("RMM_RS_BACKEND is host, so cuDF gets memory that its kernels cannot use. Unset it, except in tests");
    } else {
      // Switches to cuDF's device, or fails in cuDF's words; ours would recommend the host backend.
      device = Cuda.getDevice();
    }
  }

  private static long size(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("A pool cannot have a size of " + bytes + " bytes");
    }
    return bytes;
  }

  // These two are in seam.cpp, and the rest in seam.rs.

  private static native void rebind(Class<?> rmm, Class<?> pinnedHooks);

  private static native long wrap(long pool, boolean perThreadDefaultStream);

  private static native long createPool(long initialSize, long maximumSize, boolean remap, boolean dumpOnFailure,
      boolean mapsLater, boolean lends, long decayMillis, long overflowBytes, String overflowAdvice);

  /** With such a handler, a pool overflows only when told to. */
  private static native void setOuterHandler(long pool, boolean isThere);

  /** Says whether this thread's next request may overflow. */
  static native void setGivenUp(boolean isGivenUp);

  /** It is never more than the device's memory. */
  private static native void setMaximum(long pool, long maximumSize);

  private static native long readFigure(long pool, String name);

  /** Null once the pool has been released. */
  private static native long[] readSnapshot(long pool);
}
