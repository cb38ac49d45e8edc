package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTimeoutPreemptively;

import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.time.Duration;
import org.junit.jupiter.api.Test;

/** A program that sets up its pinned pool on one thread, and {@link Rmm} on another. */
class ParallelStartTest {
  private static final long MIB = 1 << 20;

  @Test
  void rmmDoesNotWaitForThePinnedPoolsLock() {
    NoGpu.prepare();
    CudfPool.install();
    PinnedMemoryPool.initialize(8 * MIB);
    // configureDefaultCudfPinnedPoolSize holds this while it waits for the lock of Rmm.
    synchronized (PinnedMemoryPool.class) {
      assertTimeoutPreemptively(Duration.ofSeconds(60), () -> Rmm.initialize(RmmAllocationMode.POOL, null, 64 * MIB));
    }
    assertFalse(PinnedSeam.hasAddedPool());
    assertEquals(8 * MIB, PinnedMemoryPool.getTotalPoolSizeBytes());
  }
}
