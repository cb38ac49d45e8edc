package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.util.Arrays;
import java.util.List;
import java.util.stream.LongStream;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;

/** Buffers that push each other out of a full pool, beside plain copies of the same bytes to pinned memory and back. */
final class SpillBandwidth {
  private static final long POOL = Inputs.GIB;
  private static final int ROUNDS = 5;

  private SpillBandwidth() {}

  static void measure(long mebibytes) {
    long size = mebibytes * Inputs.MIB;
    Rmm.initialize(RmmAllocationMode.POOL, null, POOL);
    PinnedMemoryPool.initialize(POOL + size);
    try (Cuda.Stream stream = new Cuda.Stream(true)) {
      double plain = plain(size, stream);
      double spilling = spilling(size, stream);
      Results.print("java", "pinned copy " + mebibytes + " MiB", plain, "GB/s");
      Results.print("java", "spill " + mebibytes + " MiB", spilling, "GB/s");
      Results.print("java", "spill / pinned copy " + mebibytes + " MiB", 100 * spilling / plain, "%");
    }
    PinnedMemoryPool.shutdown();
    Rmm.shutdown();
  }

  private static double plain(long size, Cuda.Stream stream) {
    try (DeviceMemoryBuffer device = Rmm.alloc(POOL, stream);
        HostMemoryBuffer host = PinnedMemoryPool.tryAllocate(POOL)) {
      return medianRate(2 * POOL, () -> {
        for (long offset = 0; offset < POOL; offset += size) {
          host.copyFromMemoryBuffer(offset, device, offset, size, stream);
          device.copyFromMemoryBuffer(offset, host, offset, size, stream);
        }
      });
    }
  }

  /** Going round twice the pool, every pin fails an allocation, spills one buffer and brings one back. */
  private static double spilling(long size, Cuda.Stream stream) {
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(POOL + size).withDirectories())) {
      List<SpillableBuffer> buffers =
          LongStream.range(0, 2 * POOL / size).mapToObj(unused -> store.allocate(size, stream)).toList();
      return medianRate(4 * POOL, () -> buffers.forEach(buffer -> buffer.pin(stream).close()));
    }
  }

  private static double medianRate(long bytesMoved, Runnable round) {
    round.run();
    double[] rates = new double[ROUNDS];
    Arrays.setAll(rates, unused -> {
      long start = System.nanoTime();
      round.run();
      return (double) bytesMoved / (System.nanoTime() - start);
    });
    Arrays.sort(rates);
    return rates[ROUNDS / 2];
  }
}
