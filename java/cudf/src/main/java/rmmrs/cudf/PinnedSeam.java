package rmmrs.cudf;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DefaultHostMemoryAllocator;
import ai.rapids.cudf.HostMemoryAllocator;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import java.lang.reflect.Field;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicLong;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Where cuDF makes and uses its pinned pools. {@code seam.cpp} sends those natives of {@code Rmm} here. */
final class PinnedSeam {
  private static final Logger LOG = LoggerFactory.getLogger(CudfPool.class);
  /** A smaller budget earns a warning, since one stage's tasks can easily want this much at once. */
  private static final long SCANT_BUDGET = 1L << 30;
  private static final long LEGACY_STREAM = 1;
  private static final long PER_THREAD_STREAM = 2;
  private static final long ANY_STREAM = -1;

  private static volatile HostPlan plan;
  private static final AtomicBoolean IS_DUE = new AtomicBoolean();
  /** The pool that {@code PinnedMemoryPool} is about to ask for, on a thread where a failure would be for good. */
  private static final AtomicLong OFFERED = new AtomicLong();
  /** The pool that has no size, or 0. */
  private static volatile long addedPool;
  private static boolean perThreadDefaultStream;

  private PinnedSeam() {}

  /** Takes effect when {@code Rmm} is next initialized, since only then is the device known. */
  static void follow(HostPlan next) {
    perThreadDefaultStream = Cuda.isPtdsEnabled();
    plan = next;
    IS_DUE.set(next.isEnabled);
  }

  static void noteDeviceChosen() {
    if (IS_DUE.getAndSet(false)) {
      try {
        if (plan.isForRapids) {
          startForRapids(plan);
        } else {
          startForCudf(plan);
        }
      } catch (ReflectiveOperationException | RuntimeException | OutOfMemoryError e) {
        LOG.warn("cuDF's host buffers get no pinned pool from rmm-rs", e);
      }
    }
  }

  private static void startForRapids(HostPlan plan) {
    if (plan.addsPool && !PinnedMemoryPool.isInitialized()) {
      long budget = addPool();
      OFFERED.set(addedPool);
      PinnedMemoryPool.initialize(budget, Cuda.getDevice(), plan.servesReaders);
    } else if (plan.servesReaders && !PinnedMemoryPool.isInitialized()) {
      serveReadersFrom(0);
      LOG.info("Under spark-rapids' off-heap limit, host buffers are pinned only up to "
          + "spark.rapids.memory.pinnedPool.size, which is not set. Queries are faster with a few GiB there");
    }
    DefaultHostMemoryAllocator.set(new RapidsHostAllocator(DefaultHostMemoryAllocator.get()));
  }

  /** Not through {@link PinnedMemoryPool}, which the program may still want to initialize. */
  private static void startForCudf(HostPlan plan) throws ReflectiveOperationException {
    if (hasProgramsPool()) {
      return;
    }
    addPool();
    // This keeps cuDF from pinning a pool of its own for the readers. It fails if the program has sized that.
    if (Seam.isOnHostBackend() || Rmm.configureDefaultCudfPinnedPoolSize(0)) {
      serveReadersFrom(addedPool);
    }
    HostMemoryAllocator allocator = DefaultHostMemoryAllocator.get();
    if (allocator.getClass() == DefaultHostMemoryAllocator.class && !blocksToFenceDevice()) {
      DefaultHostMemoryAllocator.set(new CudfHostAllocator(allocator, addedPool));
    }
  }

  /**
   * {@link PinnedMemoryPool#isInitialized} may take that class's lock. Another thread can hold it while it waits for
   * the lock of {@link Rmm}, which this one has.
   */
  private static boolean hasProgramsPool() throws ReflectiveOperationException {
    // cuDF sets the second before it clears the first.
    for (String name : new String[] {"initFuture", "singleton_"}) {
      Field field = PinnedMemoryPool.class.getDeclaredField(name);
      field.setAccessible(true);
      if (field.get(null) != null) {
        return true;
      }
    }
    return false;
  }

  /** Returns the budget. */
  static long declarePlan() {
    return declare(plan.reservedBytes + plan.spillBytes, plan.containerBytes);
  }

  /** Returns the budget. */
  private static long addPool() {
    long budget = declarePlan();
    addedPool = create(HostPlan.NONE, false, false);
    describe(budget);
    return budget;
  }

  private static void describe(long budget) {
    if (budget >= SCANT_BUDGET) {
      LOG.info("cuDF has an rmm-rs pinned pool, which grows on demand to at most {} MiB", budget >> 20);
    } else {
      LOG.warn("cuDF has an rmm-rs pinned pool, but the host has only {} MiB for it, so most copies will be slow. "
          + "Leave more beside the Java heap; on Spark, raise spark.executor.memoryOverhead", budget >> 20);
    }
  }

  /** cuDF's pools have one size, which they pin at once. Ours take it as a ceiling. */
  private static long newPool(long initialSize, long maximumSize) {
    HostPlan now = plan;
    if (now == null || !now.isEnabled || maximumSize < 0) {
      return Seam.LEFT_TO_CUDF;
    }
    long offered = OFFERED.getAndSet(0);
    if (offered != 0) {
      return offered;
    }
    Seam.selectDevice();
    declarePlan();
    // Without its limit, spark-rapids takes pageable memory as gladly.
    boolean isPromised = !now.isForRapids || now.hasOffHeapLimit;
    long ceiling = isPromised ? maximumSize : Math.min(maximumSize, Math.max(0, hostCapacity() - now.reservedBytes));
    LOG.info("cuDF has an rmm-rs pinned pool, which grows on demand to at most {} MiB", ceiling >> 20);
    return create(ceiling, isPromised, now.hasOffHeapLimit);
  }

  /** Whoever waits for a new pool holds the locks of {@code PinnedMemoryPool} or {@code Rmm}, so this takes neither. */
  private static long serveReadersFrom(long pool) {
    long previous = prefer(pool);
    try {
      if (!Seam.isOnHostBackend()) {
        serveReaders(perThreadDefaultStream);
      }
    } catch (IllegalStateException e) {
      LOG.warn("cuDF's readers keep their own pinned memory, since {}", e.getMessage());
    }
    return previous;
  }

  private static void release(long pool) {
    close(pool);
    if (pool == addedPool) {
      addedPool = 0;
    } else if (addedPool != 0) {
      prefer(addedPool);
    }
  }

  /** Returns -1 if the buffer has to be pageable. */
  static long allocate(long pool, long size) {
    Request request = Request.current();
    if (size < 0 || request.onlyIfIdle && pool != addedPool) {
      return -1;
    }
    long address = take(pool, size, request.onlyIfIdle);
    request.isPinned = address != -1;
    return address;
  }

  /** As in cuDF's own pool, the free is ordered on the default stream. */
  private static void free(long pool, long address, long size) {
    giveBack(pool, address, size, perThreadDefaultStream ? PER_THREAD_STREAM : LEGACY_STREAM);
  }

  /** A copy from pageable memory is done with it at once, so a program may close a buffer under one, on any stream. */
  static void freeBehindAllStreams(long pool, long address, long size) {
    giveBack(pool, address, size, ANY_STREAM);
  }

  static boolean hasAddedPool() {
    return addedPool != 0;
  }

  // This one is in seam.cpp, and the rest in pinned_seam.rs.

  /** Makes our preferred pool the pinned resource of cuDF's C++ code, for good. */
  private static native void serveReaders(boolean perThreadDefaultStream);

  /** Returns the budget. */
  private static native long declare(long reserved, long container);

  private static native long hostCapacity();

  private static native long create(long ceiling, boolean waits, boolean inOnePiece);

  /** True before CUDA 12.5, where {@link #freeBehindAllStreams} would wait for the device. */
  private static native boolean blocksToFenceDevice();

  private static native void close(long pool);

  private static native long prefer(long pool);

  private static native long take(long pool, long size, boolean onlyIfIdle);

  private static native void giveBack(long pool, long address, long size, long stream);

  static native void adviseHugePages(long address, long size);
}
