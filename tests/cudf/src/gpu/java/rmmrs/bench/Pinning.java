package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.locks.LockSupport;
import rmmrs.bench.table.Metric;

/**
 * What pinning costs other threads. Sixteen threads each fill a host buffer of 128 MiB, in a JVM that has pinned
 * nothing, while one more records events. They do so again later, and then copy it to the device.
 */
public final class Pinning {
  private static final int THREADS = 16;
  private static final long SIZE = 128 * Inputs.MIB;

  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final AtomicLong longestAllocation = new AtomicLong();
  private volatile boolean isWatched;

  private Pinning() {}

  public static void main(String[] arguments) throws Exception {
    Subject.install();
    Subject.initialize(4 * Inputs.GIB);
    Pinning bench = new Pinning();
    bench.measure("no size", () -> { });
    bench.measure("size of 4 GiB", () -> PinnedMemoryPool.initialize(4 * Inputs.GIB));
    bench.threads.shutdown();
  }

  private void measure(String pool, Runnable start) throws Exception {
    isWatched = true;
    longestAllocation.set(0);
    Future<Long> longestRecord = threads.submit(this::recordEvents);
    Thread.sleep(100);
    start.run();
    Subject.record("pinned, " + pool + ", first buffers", Metric.TIME, fillBuffers(false));
    Thread.sleep(1000);
    isWatched = false;
    Subject.record("pinned, " + pool + ", allocation", Metric.LONGEST_CALL, longestAllocation.get() / 1e6);
    Subject.record("pinned, " + pool + ", event", Metric.LONGEST_CALL, longestRecord.get() / 1e6);
    Subject.record("pinned, " + pool + ", later buffers with copies", Metric.TIME, fillBuffers(true));
  }

  private long recordEvents() {
    long longest = 0;
    try (Cuda.Event event = new Cuda.Event()) {
      event.record();
      while (isWatched) {
        long start = System.nanoTime();
        event.record();
        longest = Math.max(longest, System.nanoTime() - start);
        LockSupport.parkNanos(50_000);
      }
    }
    return longest;
  }

  private double fillBuffers(boolean copies) throws Exception {
    CyclicBarrier allLive = new CyclicBarrier(THREADS);
    Callable<Integer> job = () -> {
      long start = System.nanoTime();
      try (HostMemoryBuffer buffer = HostMemoryBuffer.allocate(SIZE)) {
        longestAllocation.accumulateAndGet(System.nanoTime() - start, Math::max);
        buffer.setMemory(0, SIZE, (byte) 1);
        if (copies) {
          try (DeviceMemoryBuffer target = Rmm.alloc(SIZE)) {
            target.copyFromHostBuffer(buffer);
          }
        }
        return allLive.await();
      }
    };
    long start = System.nanoTime();
    for (Future<Integer> done : threads.invokeAll(Collections.nCopies(THREADS, job))) {
      done.get();
    }
    return (System.nanoTime() - start) / 1e6;
  }
}
