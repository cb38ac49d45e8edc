package rmmrs.cli;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmCudaAsyncMemoryResource;
import ai.rapids.cudf.RmmCudaMemoryResource;
import ai.rapids.cudf.RmmLimitingResourceAdaptor;
import ai.rapids.cudf.RmmPoolMemoryResource;
import ai.rapids.cudf.RmmPoolSnapshot;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import rmmrs.cli.log.Action;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.Event;
import rmmrs.cli.log.Events;
import rmmrs.cli.log.LogStream;

/** One run of a log's allocations and frees against a fresh allocator, in the log's order and on one thread. */
final class Replay implements AutoCloseable {
  /** Calls are timed in batches, so that neither parsing nor reading the clock is in the figure. */
  private static final int BATCH = 1024;
  /** What CUDA_ASYNC mode rounds sizes to for its limit. */
  private static final long ASYNC_UNIT = 512;

  /** An allocation of the log, with all that its two calls need at hand. */
  private static final class Block {
    Allocation logged;
    Cuda.Stream stream;
    boolean requested;
    /** Null if the allocation failed. */
    DeviceMemoryBuffer buffer;
  }

  long calls;
  long allocatorNanos;
  long peakBytes;
  long failures;
  Allocation firstFailure;
  String firstFailureMessage;
  /** Null in modes that have no pool of this library's. */
  RmmPoolSnapshot pool;

  private final Map<LogStream, Cuda.Stream> streams = new HashMap<>();
  private final Map<Allocation, Block> blocks = new HashMap<>();
  private final List<Block> batch = new ArrayList<>(BATCH);

  /** Throws {@link OutOfMemoryError} if the device has no room for the pool. */
  Replay(Mode mode, long poolBytes) {
    Rmm.initialize(mode.bits, null, poolBytes);
  }

  private Replay() {}

  /** Uses a pool that starts empty: the driver's for CUDA_ASYNC, and otherwise this library's. */
  static Replay onGrowingPool(Mode mode, long maximumBytes) {
    Rmm.setCurrentDeviceResource(mode == Mode.CUDA_ASYNC
        ? new RmmLimitingResourceAdaptor<>(new RmmCudaAsyncMemoryResource(0, maximumBytes), maximumBytes, ASYNC_UNIT)
        : new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 0, maximumBytes), null, false);
    return new Replay();
  }

  void runToEnd(Events log) {
    run(log, Long.MAX_VALUE);
  }

  /** Returns the most by which the device's free memory falls below {@code freeBytes}. It is too slow to time. */
  long mostHeldBytes(Events log, long freeBytes) {
    long leastFree = freeBytes;
    while (prepareBatch(log)) {
      for (Block block : batch) {
        call(block);
        leastFree = block.buffer == null ? leastFree : Math.min(leastFree, Cuda.memGetInfo().free);
      }
    }
    return freeBytes - leastFree;
  }

  /** Stops at the first failure, and tells whether there was none. */
  boolean carries(Events log) {
    run(log, 1);
    return failures == 0;
  }

  @Override
  public void close() {
    batch.forEach(Replay::release);
    blocks.values().forEach(Replay::release);
    streams.values().forEach(Cuda.Stream::close);
    Rmm.shutdown();
  }

  private void run(Events log, long mostFailures) {
    while (failures < mostFailures && prepareBatch(log)) {
      long start = System.nanoTime();
      for (int i = 0; i < batch.size() && failures < mostFailures; i++) {
        call(batch.get(i));
      }
      allocatorNanos += System.nanoTime() - start;
    }
    peakBytes = Rmm.getMaximumTotalBytesAllocated();
    pool = Rmm.getPoolSnapshot();
  }

  /** A block is listed twice in all: for its allocation, then for its free. */
  private boolean prepareBatch(Events log) {
    batch.clear();
    for (Event event; batch.size() < BATCH && (event = log.next()) != null; ) {
      Cuda.Stream stream = streams.computeIfAbsent(event.allocation.stream, Replay::realStream);
      if (event.action == Action.ALLOCATE) {
        Block block = new Block();
        block.logged = event.allocation;
        block.stream = stream;
        blocks.put(event.allocation, block);
        batch.add(block);
      } else if (event.action == Action.FREE) {
        batch.add(blocks.remove(event.allocation));
      }
    }
    return !batch.isEmpty();
  }

  private void call(Block block) {
    if (block.requested) {
      calls += block.buffer == null ? 0 : 1;
      release(block);
      return;
    }
    block.requested = true;
    calls++;
    try {
      block.buffer = Rmm.alloc(block.logged.size, block.stream);
    } catch (OutOfMemoryError e) {
      if (!Device.isFull(e)) {
        throw e;
      }
      if (failures++ == 0) {
        firstFailure = block.logged;
        // The lines after the first would name this class as the holder.
        firstFailureMessage = e.getMessage().split("\n")[0];
      }
    }
  }

  private static void release(Block block) {
    if (block.buffer != null) {
      block.buffer.close();
      block.buffer = null;
    }
  }

  private static Cuda.Stream realStream(LogStream logged) {
    // A thread's default stream is a blocking one, so a blocking stream can stand in for it.
    return logged.handle == 0 || logged.handle == 1
        ? Cuda.Stream.wrap(logged.handle) : new Cuda.Stream(logged.handle != LogStream.PER_THREAD);
  }
}
