package rmmrs.acceptance;

import static rmmrs.acceptance.Checks.require;
import static rmmrs.acceptance.Pools.MIB;

import ai.rapids.cudf.ColumnVector;
import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Scalar;
import java.util.concurrent.TimeUnit;

/** Captures cuDF's own work on the per-thread stream, and replays it among other allocations. */
final class GraphCheck {
  private static final long PER_THREAD_STREAM = 2;
  private static final int ROWS = 100_000;
  private static final int REPLAYS = 1000;

  private GraphCheck() {}

  static void aGraphKeepsItsMemory() throws InterruptedException {
    long before = Pools.snapshot().getLiveBytes();
    try (Scalar zero = Scalar.fromLong(0); ColumnVector input = ColumnVector.sequence(zero, ROWS)) {
      // The first use loads the kernel.
      input.abs().close();
      DeviceMemoryBuffer older = Stamps.allocate(4096, 1);
      Driver.call("cuStreamBeginCapture_v2", PER_THREAD_STREAM, 0);
      ColumnVector result;
      try (older; ColumnVector temporary = input.abs()) {
        result = temporary.abs();
        Cuda.asyncMemset(older.getAddress(), (byte) 66, older.getLength());
        Stamps.allocate(4096, 66).close();
        Stamps.allocate(8 * MIB, 66).close();
      }
      long graph = Driver.resultOf(place -> Driver.call("cuStreamEndCapture", PER_THREAD_STREAM, place));
      long executable = Driver.resultOf(place -> Driver.call("cuGraphInstantiateWithFlags", place, graph));
      Driver.call("cuGraphDestroy", graph, 0);
      try (result) {
        for (int replay = 0; replay < REPLAYS; replay++) {
          replayBesideOthers(executable, result, replay % 50 == 0 ? 8 * MIB : ROWS * Long.BYTES);
        }
      }
      Driver.call("cuGraphExecDestroy", executable, 0);
    }
    long deadline = System.nanoTime() + TimeUnit.SECONDS.toNanos(10);
    while (Pools.snapshot().getLiveBytes() > before) {
      require(System.nanoTime() < deadline, Pools.snapshot().getLiveBytes() + " bytes have not come back");
      Thread.sleep(1);
    }
  }

  private static void replayBesideOthers(long executable, ColumnVector result, long size) {
    try (DeviceMemoryBuffer first = Stamps.allocate(4096, 1); DeviceMemoryBuffer second = Stamps.allocate(4096, 1);
        DeviceMemoryBuffer large = Stamps.allocate(size, 1)) {
      Cuda.asyncMemset(result.getData().getAddress(), (byte) 0, ROWS * Long.BYTES);
      Driver.call("cuGraphLaunch", executable, PER_THREAD_STREAM);
      try (Scalar sum = result.sum()) {
        require(sum.getLong() == ROWS * (ROWS - 1L) / 2, "The graph's result sums to " + sum.getLong());
      }
      Stamps.verify(first, 1);
      Stamps.verify(second, 1);
      Stamps.verify(large, 1);
    }
  }
}
