package rmmrs.acceptance;

import static rmmrs.acceptance.Checks.require;
import static rmmrs.acceptance.Pools.MIB;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import java.io.IOException;
import java.nio.file.Path;
import rmmrs.cudf.CudfPool;

/** cuDF's Java buffers and C++ code on our pinned memory. */
final class PinnedChecks {
  private static final long SIZE = 8 * MIB;

  private PinnedChecks() {}

  static void all(Path folder) throws IOException, InterruptedException {
    theReadersUseOurs();
    try (Cuda.Stream own = new Cuda.Stream(true)) {
      aBufferClosedUnderACopyKeepsItsData(own);
    }
    PinnedMemoryPool.initialize(256 * MIB);
    try {
      try (HostMemoryBuffer all = PinnedMemoryPool.tryAllocate(256 * MIB)) {
        require(all != null && PinnedMemoryPool.tryAllocate(1) == null, "The size is not the pool's ceiling");
      }
      theReadersUseOurs();
      aBufferClosedUnderACopyKeepsItsData(Cuda.DEFAULT_STREAM);
      TableChecks.resultsAreThoseWithoutUs(folder);
    } finally {
      PinnedMemoryPool.shutdown();
    }
    TableChecks.resultsAreThoseWithoutUs(folder);
  }

  private static void theReadersUseOurs() {
    long block = Rmm.allocFromFallbackPinnedPool(3 * MIB);
    require(gauge("pinnedLiveBytes") >= 3 * MIB, "cuDF's pinned resource is not ours");
    // Only pinned memory can be filled by the device.
    Cuda.memset(block, (byte) 1, 3 * MIB);
    Rmm.freeFromFallbackPinnedPool(block, 3 * MIB);
  }

  private static void aBufferClosedUnderACopyKeepsItsData(Cuda.Stream stream) throws InterruptedException {
    long fallbacks;
    int tries = 0;
    do {
      require(tries++ < 100, "The pool does not grow");
      Thread.sleep(20);
      fallbacks = gauge("pinnedFallbacks");
      HostMemoryBuffer.allocate(SIZE).close();
    } while (gauge("pinnedFallbacks") > fallbacks);
    try (DeviceMemoryBuffer busy = Rmm.alloc(256 * MIB); DeviceMemoryBuffer target = Rmm.alloc(SIZE)) {
      Cuda.DEFAULT_STREAM.sync();
      for (int stamp = 1; stamp < 20; stamp++) {
        try (HostMemoryBuffer source = HostMemoryBuffer.allocate(SIZE)) {
          source.setMemory(0, SIZE, (byte) stamp);
          for (int i = 0; i < 200; i++) {
            busy.copyFromDeviceBufferAsync(0, busy, 128 * MIB, 128 * MIB, stream);
          }
          target.copyFromHostBufferAsync(source, stream);
        }
        try (HostMemoryBuffer next = HostMemoryBuffer.allocate(SIZE)) {
          next.setMemory(0, SIZE, (byte) 0);
        }
        stream.sync();
        Stamps.verify(target, stamp);
      }
    }
  }

  private static long gauge(String name) {
    return CudfPool.getGauges().get(name).getAsLong();
  }
}
