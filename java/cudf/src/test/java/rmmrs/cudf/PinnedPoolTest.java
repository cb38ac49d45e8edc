package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.CudfException;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.MethodOrderer.OrderAnnotation;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;

/** NVIDIA's host buffers after {@link CudfPool#install()}. */
@TestMethodOrder(OrderAnnotation.class)
class PinnedPoolTest {
  private static final long MIB = 1 << 20;

  @BeforeAll
  static void install() {
    NoGpu.prepare();
    CudfPool.install();
    assertFalse(Pinned.isServed(100, true));
    Rmm.initialize(RmmAllocationMode.POOL, null, 64 * MIB);
    assertEquals(0, Pinned.gauge("pinnedHeldBytes"));
  }

  @Test
  void buffersArePinnedWithNoFurtherCall() throws Exception {
    Pinned.awaitServed(100, true);
    long fallbackBytes = Pinned.gauge("pinnedFallbackBytes");
    assertFalse(Pinned.isServed(40 * MIB, true));
    assertEquals(fallbackBytes + 40 * MIB, Pinned.gauge("pinnedFallbackBytes"));
    Pinned.awaitServed(40 * MIB, true);
    assertFalse(Pinned.isServed(2 * MIB, false));
    assertFalse(PinnedMemoryPool.isInitialized());
    assertTrue(Pinned.gauge("pinnedBudgetBytes") > Pinned.gauge("pinnedPeakHeldBytes"));
  }

  @Test
  @Order(0) // Before the other pool grows in the background, which the gauge would show too.
  void aProgramsOwnPoolStartsEmptyAndHasItsWholeSize() {
    long held = Pinned.gauge("pinnedHeldBytes");
    PinnedMemoryPool.initialize(100 * MIB);
    try {
      assertEquals(100 * MIB, PinnedMemoryPool.getTotalPoolSizeBytes());
      assertTrue(Pinned.gauge("pinnedHeldBytes") < held + 32 * MIB);
      assertTrue(Pinned.isServed(100 * MIB, true));
      try (HostMemoryBuffer all = PinnedMemoryPool.tryAllocate(100 * MIB)) {
        assertNull(PinnedMemoryPool.tryAllocate(all.getLength() / 100));
        assertNull(PinnedMemoryPool.tryAllocate(1L << 60));
        assertNull(PinnedMemoryPool.tryAllocate(-1));
      }
      PinnedMemoryPool.tryAllocate(0).close();
    } finally {
      PinnedMemoryPool.shutdown();
    }
  }

  @Test
  void aWrongFreeIsRefused() {
    long pool = Rmm.newPinnedPoolMemoryResource(MIB, MIB);
    long block = Rmm.allocFromPinnedPool(pool, 1000);
    assertThrows(CudfException.class, () -> Rmm.freeFromPinnedPool(pool, block, 999));
    Rmm.freeFromPinnedPool(pool, block, 1000);
    assertThrows(CudfException.class, () -> Rmm.freeFromPinnedPool(pool, block, 1000));
    Rmm.releasePinnedPoolMemoryResource(pool);
  }
}
