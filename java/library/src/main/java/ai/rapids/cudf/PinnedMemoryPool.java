package ai.rapids.cudf;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicReference;
import org.slf4j.LoggerFactory;

/**
 * The process's pool of page-locked host memory, which the device copies to and from at full speed. It starts empty,
 * grows as it is used, and gives memory back that has been idle for ten seconds.
 */
public final class PinnedMemoryPool implements AutoCloseable {
  private static final int MOST_DEFAULT_THREADS = 16;

  /** Null without a pool. The future gives null if the pool could not be made. */
  private static final AtomicReference<CompletableFuture<PinnedMemoryPool>> CURRENT = new AtomicReference<>();

  private final long handle;
  /** Null if it was given none. */
  private final Long size;
  private final AtomicBoolean closed = new AtomicBoolean();

  private PinnedMemoryPool(Long size, int gpuId, boolean servesFallback, int threads) {
    if (gpuId >= 0) {
      Cuda.setDevice(gpuId);
    }
    NativeLibrary.startForAllocator();
    this.size = size;
    if (size == null) {
      NativePinned.reserveHeap();
      handle = NativePinned.createWithoutSize(ThreadDevice.choice(), threads);
    } else {
      NativePinned.requirePossible(size);
      handle = NativePinned.create(ThreadDevice.choice(), 0, size, threads);
    }
    if (servesFallback) {
      NativePinned.prefer(handle);
    }
  }

  /**
   * Starts to make a pool on the default device that may grow to this process's share of the host's memory. That is
   * half of what the Java heap leaves of the machine or container, divided among the processes that use rmm-rs there.
   *
   * @throws IllegalStateException if there is a pool already
   */
  public static void initialize() {
    start(null, -1, true, defaultThreads());
  }

  /** Starts to make the pool on the default device; see {@link #initialize(long, int, boolean, int)}. */
  public static void initialize(long poolSize) {
    initialize(poolSize, -1);
  }

  /** Starts to make the pool; see {@link #initialize(long, int, boolean, int)}. */
  public static void initialize(long poolSize, int gpuId) {
    initialize(poolSize, gpuId, true);
  }

  /** Starts to make the pool on up to 16 cores; see {@link #initialize(long, int, boolean, int)}. */
  public static void initialize(long poolSize, int gpuId, boolean setCudfPinnedPoolMemoryResource) {
    initialize(poolSize, gpuId, setCudfPinnedPoolMemoryResource, defaultThreads());
  }

  /**
   * Starts to make the pool and returns at once; its first use waits for it. A failure is logged, and leaves
   * the pool uninitialized so that this may be called again.
   *
   * @param poolSize the most bytes that it may hold
   * @param gpuId the device whose context pins the memory, or -1 for the default
   * @param setCudfPinnedPoolMemoryResource whether {@link Rmm#allocFromFallbackPinnedPool} tries this pool first
   * @param initializationThreads how many threads prepare the pages
   * @throws IllegalStateException if there is a pool already
   */
  public static void initialize(
      long poolSize, int gpuId, boolean setCudfPinnedPoolMemoryResource, int initializationThreads) {
    if (initializationThreads < 1) {
      throw new IllegalArgumentException("initializationThreads must be at least 1, but is " + initializationThreads);
    }
    start(poolSize, gpuId, setCudfPinnedPoolMemoryResource, initializationThreads);
  }

  private static void start(Long poolSize, int gpuId, boolean servesFallback, int threads) {
    CompletableFuture<PinnedMemoryPool> pending = new CompletableFuture<>();
    while (!CURRENT.compareAndSet(null, pending)) {
      if (isInitialized()) {
        throw new IllegalStateException("The pinned memory pool can only be initialized once");
      }
    }
    Thread maker = new Thread(() -> {
      try {
        pending.complete(new PinnedMemoryPool(poolSize, gpuId, servesFallback, threads));
      } catch (RuntimeException | Error e) {
        giveUp(pending, poolSize, e);
      }
    }, "rmm-pinned-pool-init");
    maker.setDaemon(true);
    try {
      maker.start();
    } catch (OutOfMemoryError noThread) {
      giveUp(pending, poolSize, noThread);
    }
  }

  /** Tells whether there is a pool, after waiting for one that is being made. */
  public static boolean isInitialized() {
    return await(CURRENT.get()) != null;
  }

  /** Returns the size that the pool was given, or else its present budget; 0 without a pool. */
  public static long getTotalPoolSizeBytes() {
    PinnedMemoryPool pool = await(CURRENT.get());
    return pool == null ? 0 : pool.size == null ? NativePinned.figure("pinnedBudgetBytes") : pool.size;
  }

  /** Ends the pool. Its memory is released when the last of its buffers is closed. */
  public static void shutdown() {
    PinnedMemoryPool pool = await(CURRENT.getAndSet(null));
    if (pool != null) {
      pool.close();
    }
  }

  /** Allocates pinned memory, or returns null if the pool is absent or exhausted. */
  public static HostMemoryBuffer tryAllocate(long bytes) {
    RmmByteSize.checked(bytes);
    PinnedMemoryPool pool = await(CURRENT.get());
    if (pool == null) {
      return null;
    }
    long handle = pool.handle;
    try {
      return HostBlockCleaner.newBuffer("PINNED HOST BUFFER", bytes, () -> NativePinned.allocate(handle, bytes),
          address -> NativePinned.free(handle, address, bytes));
    } catch (RmmException shutDownMeanwhile) {
      return null;
    }
  }

  /** Allocates pinned memory, or else pageable memory from the default allocator. */
  public static HostMemoryBuffer allocate(long bytes) {
    return allocate(bytes, DefaultHostMemoryAllocator.get());
  }

  /** Allocates pinned memory, or else pageable memory from the given allocator. */
  public static HostMemoryBuffer allocate(long bytes, HostMemoryAllocator hostMemoryAllocator) {
    HostMemoryBuffer pinned = tryAllocate(bytes);
    return pinned != null ? pinned : hostMemoryAllocator.allocate(bytes, false);
  }

  /** The same as {@link Rmm#configureDefaultCudfPinnedPoolSize}. */
  public static boolean configureDefaultCudfPinnedPoolSize(long size) {
    NativeLibrary.startForAllocator();
    return NativePinned.configureDefault(ThreadDevice.choice(), size);
  }

  @Override
  public void close() {
    if (closed.compareAndSet(false, true)) {
      NativePinned.release(handle);
    }
  }

  static int defaultThreads() {
    return Math.min(MOST_DEFAULT_THREADS, Runtime.getRuntime().availableProcessors());
  }

  private static PinnedMemoryPool await(CompletableFuture<PinnedMemoryPool> pending) {
    return pending == null ? null : pending.join();
  }

  private static void giveUp(CompletableFuture<PinnedMemoryPool> pending, Long poolSize, Throwable cause) {
    try {
      LoggerFactory.getLogger(PinnedMemoryPool.class).error(
          "Could not pin a pool{}", poolSize == null ? "" : " of " + poolSize + " bytes", cause);
    } finally {
      CURRENT.compareAndSet(pending, null);
      pending.complete(null);
    }
  }
}
