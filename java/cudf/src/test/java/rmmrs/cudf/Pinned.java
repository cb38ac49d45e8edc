package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.HostMemoryBuffer;

/** Tells pinned buffers from pageable ones by the gauges. */
final class Pinned {
  private Pinned() {}

  static long gauge(String name) {
    return CudfPool.getGauges().get(name).getAsLong();
  }

  static boolean isServed(long bytes, boolean preferPinned) {
    try (HostMemoryBuffer buffer = HostMemoryBuffer.allocate(bytes, preferPinned)) {
      buffer.setMemory(0, bytes, (byte) 1);
      return gauge("pinnedLiveBytes") == bytes;
    }
  }

  static void awaitServed(long bytes, boolean preferPinned) throws InterruptedException {
    for (int tries = 0; !isServed(bytes, preferPinned); tries++) {
      assertTrue(tries < 500, "The pool does not grow");
      Thread.sleep(20);
    }
  }
}
