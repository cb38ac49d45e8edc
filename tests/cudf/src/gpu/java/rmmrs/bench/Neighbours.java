package rmmrs.bench;

import static rmmrs.bench.Inputs.GIB;
import static rmmrs.bench.Inputs.MIB;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudfException;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.util.ArrayList;
import java.util.List;
import rmmrs.bench.table.Metric;

/**
 * Fills and empties a pool of the whole card in {@code CUDA_ASYNC} mode, and then calls {@code cudaMalloc} beside it,
 * again and again if that fails.
 */
public final class Neighbours {
  private Neighbours() {}

  public static void main(String[] arguments) throws Exception {
    Subject.install();
    Cuda.setDevice(0);
    Cuda.freeZero();
    long pool = (Cuda.memGetInfo().free - WholeCard.RESERVE) / MIB * MIB;
    long start = System.nanoTime();
    Rmm.initialize(RmmAllocationMode.CUDA_ASYNC, null, pool);
    Subject.record("beside an idle pool", Metric.READY, (System.nanoTime() - start) / 1e6);
    Subject.requireInPlace(pool);
    askAfterFill(pool, 50, 1000);
    askAfterFill(pool, 95, 3000);
    Rmm.shutdown();
  }

  private static void askAfterFill(long pool, int percent, long pauseMillis) throws InterruptedException {
    List<DeviceMemoryBuffer> buffers = new ArrayList<>();
    long start = System.nanoTime();
    while ((buffers.size() + 1) * GIB / 4 <= pool) {
      buffers.add(Rmm.alloc(GIB / 4));
    }
    String workload = "cudaMalloc of " + percent + "% of the card, " + pauseMillis + " ms after a fill";
    Subject.record(workload + ": the fill", Metric.TIME, (System.nanoTime() - start) / 1e6);
    buffers.forEach(DeviceMemoryBuffer::close);
    Cuda.deviceSynchronize();
    Thread.sleep(pauseMillis);
    start = System.nanoTime();
    int failures = 0;
    while (!fits(Cuda.memGetInfo().total / 100 * percent) && ++failures < 50) {
      Thread.sleep(100);
    }
    Subject.record(workload, Metric.TIME, (System.nanoTime() - start) / 1e6);
    Subject.record(workload, Metric.FAILURES, failures);
  }

  private static boolean fits(long size) {
    try {
      Rmm.allocCuda(size, null).close();
      return true;
    } catch (CudfException | OutOfMemoryError refused) {
      return false;
    }
  }
}
