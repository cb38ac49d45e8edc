package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;

import ai.rapids.cudf.StandIn.Feature;
import ai.rapids.cudf.StandIn.Held;
import java.util.Map;
import org.junit.jupiter.api.Test;

/** Older drivers and lesser devices get a fallback or a clear refusal. */
class DriverFeaturesTest extends StandInTest {
  private static final long SIZE = 8 * MIB;

  private static void assertArenaWorks() {
    Rmm.initialize(ARENA, null, SIZE);
    assertWholePoolIsAllocatable();
    Rmm.shutdown();
    assertEquals(Map.of(), StandIn.leakedSince(Map.of()));
  }

  private static void assertRefused(int mode, String... words) {
    CudfException thrown = assertThrowsExactly(CudfException.class, () -> Rmm.initialize(mode, null, SIZE));
    assertContains(thrown.getMessage(), words);
    assertFalse(Rmm.isInitialized());
    assertEquals(Map.of(), StandIn.leakedSince(Map.of()));
    assertArenaWorks();
  }

  @Test
  void withoutVirtualMemoryThePoolIsContiguous() throws Exception {
    run(jvmWithout("cuMemCreate"), "useAContiguousPool");
    run(jvm(), "lackVirtualMemory");
  }

  static void lackVirtualMemory() {
    StandIn.lack(Feature.VIRTUAL_MEMORY);
    useAContiguousPool();
  }

  static void useAContiguousPool() {
    Rmm.initialize(POOL, null, SIZE);
    assertEquals(0, Rmm.getPoolSnapshot().getChunkBytes());
    assertEquals(Map.of(Held.ALLOCATIONS, 1), StandIn.held());
    assertWholePoolIsAllocatable();
    Rmm.shutdown();
    assertArenaWorks();
  }

  @Test
  void modesThatTheDriverOrDeviceLacksAreRefused() throws Exception {
    run(jvmWithout("cuMemPoolCreate"), "missPoolCreate");
    run(jvm(), "lackModes");
  }

  static void missPoolCreate() {
    assertRefused(ASYNC, "too old", "cuMemPoolCreate");
  }

  static void lackModes() {
    StandIn.lack(Feature.FABRIC_HANDLES);
    assertRefused(RmmAllocationMode.CUDA_ASYNC_FABRIC, "does not support fabric handles");
    Rmm.initialize(ASYNC, null, SIZE);
    assertWholePoolIsAllocatable();
    Rmm.shutdown();
    StandIn.lack(Feature.MEMORY_POOLS);
    assertRefused(ASYNC, "does not support async memory pools");
    StandIn.lack(Feature.MANAGED_MEMORY);
    assertRefused(POOL | MANAGED, "does not support managed memory");
  }

  @Test
  void withoutContextEventsTheDeviceIsSynchronized() throws Exception {
    run(jvmWithout("cuCtxRecordEvent"), "reuseAClosedStreamsMemory");
  }

  static void reuseAClosedStreamsMemory() {
    for (int mode : new int[] {POOL, ASYNC}) {
      Rmm.initialize(mode, null, SIZE);
      Cuda.Stream stream = new Cuda.Stream(true);
      DeviceMemoryBuffer buffer = Rmm.alloc(SIZE, stream);
      fill(buffer, 1, stream);
      stream.close();
      // A refusal is how the wait shows.
      StandIn.failOnce("cuCtxSynchronize", 1, StandIn.UNKNOWN);
      assertThrowsExactly(CudfException.class, buffer::close);
      assertEquals("cuCtxSynchronize", StandIn.recover());
      try (Cuda.Stream next = new Cuda.Stream(true); DeviceMemoryBuffer reused = Rmm.alloc(SIZE, next)) {
        fill(reused, 2, next);
        assertFilled(reused, 2, next);
      }
      Rmm.shutdown();
    }
    assertArenaWorks();
  }

  @Test
  void withoutStreamIdsOnlyForeignStreamsAreRefused() throws Exception {
    run(jvmWithout("cuStreamGetId"), "missStreamIds");
  }

  static void missStreamIds() {
    Rmm.initialize(POOL, null, SIZE);
    try (Cuda.Stream own = new Cuda.Stream(true); HostMemoryBuffer foreign = HostMemoryBuffer.allocateRaw(64)) {
      Rmm.alloc(SIZE, Cuda.Stream.wrap(own.getStream())).close();
      // Any mapped address passes for another library's handle until the driver is asked.
      CudaException thrown = assertThrowsExactly(CudaException.class, () -> Cuda.Stream.wrap(foreign.getAddress()));
      assertContains(thrown.getMessage(), "too old", "cuStreamGetId");
    }
    Rmm.shutdown();
    assertArenaWorks();
  }

  @Test
  void chunksAreRdmaCapableExactlyWhenTheDeviceIs() throws Exception {
    run(jvm(), "haveRdma");
    run(jvm(), "lackRdma");
  }

  static void haveRdma() {
    Rmm.initialize(POOL, null, SIZE);
    assertEquals(4, StandIn.count(Held.CHUNKS));
    assertEquals(4, StandIn.count(Held.RDMA_CHUNKS));
  }

  static void lackRdma() {
    StandIn.lack(Feature.RDMA);
    Rmm.initialize(POOL, null, SIZE);
    assertEquals(4, StandIn.count(Held.CHUNKS));
    assertEquals(0, StandIn.count(Held.RDMA_CHUNKS));
  }
}
