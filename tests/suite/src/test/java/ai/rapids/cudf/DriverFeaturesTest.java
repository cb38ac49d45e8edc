package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertThrowsExactly;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.StandIn.Feature;
import ai.rapids.cudf.StandIn.Held;
import java.util.List;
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
  void whereNoMemoryCanBePinnedOverflowSaysSoOnceAndRequestsFailAsEver() throws Exception {
    String output = jvmWithout("cuMemHostAlloc").run(getClass(), "failToOverflow").succeeded().err();
    assertEquals(2, output.split("cannot overflow to host memory here", -1).length, output);
  }

  static void failToOverflow() {
    System.setProperty("ai.rapids.cudf.pool.overflow", "true");
    Rmm.initialize(POOL, null, SIZE);
    for (int round = 0; round < 2; round++) {
      assertFalse(assertOutOfMemory(SIZE + 1, null).getMessage().contains("overflow"));
    }
    assertEquals(0, Rmm.getGauges().get("overflowLimitBytes").getAsLong());
  }

  @Test
  void memoryIsMadeForADecompressionEngineWhereThereIsOne() throws Exception {
    run(jvm(), "haveADecompressionEngine");
  }

  static void haveADecompressionEngine() {
    StandIn.lack(Feature.PLAIN_COPY_ENGINES);
    Rmm.initialize(POOL, null, SIZE);
    assertEquals(List.of(4, 4), List.of(StandIn.count(Held.CHUNKS), StandIn.decompressible()));
    Rmm.shutdown();
    Rmm.initialize(ASYNC, null, SIZE);
    assertEquals(5, StandIn.decompressible());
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
  void withoutContextEventsOurStreamsAreOrderedWithoutSynchronizing() throws Exception {
    run(jvmWithout("cuCtxRecordEvent"), "reuseMemoryOfHeldStreams");
  }

  static void reuseMemoryOfHeldStreams() throws Exception {
    for (int mode : new int[] {POOL, ASYNC}) {
      Rmm.initialize(mode, null, SIZE);
      // The gate fails the test if anything waits for the device.
      try (Gate gate = new Gate(); Cuda.Stream open = new Cuda.Stream(true); Cuda.Stream next = new Cuda.Stream(true)) {
        Cuda.Stream closed = new Cuda.Stream(true);
        DeviceMemoryBuffer late = Rmm.alloc(SIZE / 2, closed);
        gate.hold(closed);
        fill(late, 1, closed);
        closed.close();
        late.close();
        for (Cuda.Stream stream : List.of(open, Cuda.Stream.wrap(2))) {
          inThreads(1, unused -> {
            try (DeviceMemoryBuffer small = Rmm.alloc(KIB, stream)) {
              gate.hold(stream);
              fill(small, 1, stream);
            }
          });
        }
        try (DeviceMemoryBuffer reused = Rmm.alloc(SIZE, next)) {
          fill(reused, 2, next);
          gate.openLate();
          assertFilled(reused, 2, next);
        }
      }
      Rmm.shutdown();
    }
  }

  @Test
  void askingAboutADeviceMakesNoContext() throws Exception {
    run(jvm(), "askBesideAnExclusiveDevice");
    run(jvmWithout("cuDeviceGetUuid_v2"), "readTheOldUuid");
  }

  static void askBesideAnExclusiveDevice() {
    StandIn.lack(Feature.SOLE_GPU);
    StandIn.lack(Feature.WHOLE_GPU);
    assertEquals(List.of(0, CudaComputeMode.DEFAULT, 9),
        List.of(Cuda.getDevice(), Cuda.getComputeMode(), Cuda.getComputeCapabilityMajor()));
    assertArrayEquals(Cuda.getGpuUuid(0), Cuda.getGpuUuid());
    assertEquals(List.of((byte) 'M', (byte) 1), List.of(Cuda.getGpuUuid(1)[0], Cuda.getGpuUuid(1)[15]));
    assertThrowsExactly(IllegalArgumentException.class, () -> Cuda.getGpuUuid(2));
    assertContains(assertThrowsExactly(CudaException.class, () -> RmmDevices.callOn(1, Cuda::memGetInfo)).getMessage(),
        "DEVICE_UNAVAILABLE");
    assertFalse(StandIn.hasContext());
    Cuda.freeZero();
    assertTrue(StandIn.hasContext());
  }

  static void readTheOldUuid() {
    assertEquals('r', Cuda.getGpuUuid()[0]);
  }

  @Test
  void chunksThatCannotBeUsedWithRdmaAreMadeWithout() throws Exception {
    String log = jvm().run(getClass(), "lackAccessToRdmaChunks").succeeded().err();
    assertEquals(2, log.split("cuMemSetAccess failed .* without GPUDirect RDMA", -1).length, log);
  }

  static void lackAccessToRdmaChunks() {
    StandIn.lack(Feature.ACCESS_TO_RDMA_CHUNKS);
    Rmm.initialize(POOL, null, SIZE);
    assertEquals(List.of(4, 0), List.of(StandIn.count(Held.CHUNKS), StandIn.count(Held.RDMA_CHUNKS)));
    assertWholePoolIsAllocatable();
    Rmm.shutdown();
    assertArenaWorks();
  }

  @Test
  void onAnIntegratedGpuTheDriverDecidesWhatFits() throws Exception {
    run(jvm(), "shareTheHostsMemory");
  }

  static void shareTheHostsMemory() {
    StandIn.lack(Feature.OWN_MEMORY);
    assertEquals(MIB, Cuda.memGetInfo().free);
    Rmm.initialize(POOL, null, 4 * GIB);
    assertWholePoolIsAllocatable();
    assertContains(assertThrows(OutOfMemoryError.class,
        () -> new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 13 * GIB, 13 * GIB)).getMessage(),
        "cuMemCreate");
  }

  @Test
  void withoutConcurrentManagedAccessAPrefetchDoesNothing() throws Exception {
    run(jvm(), "prefetchInVain");
  }

  static void prefetchInVain() {
    StandIn.lack(Feature.CONCURRENT_MANAGED_ACCESS);
    try (RmmDeviceMemoryResource resource = new RmmPrefetchResourceAdaptor<>(new RmmManagedMemoryResource());
        DeviceBuffer buffer = new DeviceBuffer(KIB, null, resource)) {
      buffer.copyFrom(new byte[] {5});
      buffer.prefetch();
      buffer.prefetch(CudaMemory.HOST);
      assertEquals(5, buffer.toBytes()[0]);
    }
  }

  @Test
  void withoutStreamIdsOnlyForeignStreamsAreRefused() throws Exception {
    run(BesideAClientTest.withAClient(jvmWithout("cuStreamGetId")), "missStreamIds");
  }

  static void missStreamIds() {
    Rmm.initialize(POOL, null, SIZE);
    try (Cuda.Stream own = new Cuda.Stream(true)) {
      Rmm.alloc(SIZE, Cuda.Stream.wrap(own.getStream())).close();
      long foreign = BesideAClientTest.createStream();
      CudaException thrown = assertThrowsExactly(CudaException.class, () -> Cuda.Stream.wrap(foreign));
      assertContains(thrown.getMessage(), "too old", "cuStreamGetId");
      BesideAClientTest.call("cuStreamDestroy_v2", foreign);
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
