package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.StandIn.Held;
import ai.rapids.cudf.StandInSweep.Trial;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Each driver call of each operation fails in turn. */
class DriverFaultsTest extends StandInTest {
  private static final int PLAIN = RmmAllocationMode.CUDA_DEFAULT;
  private static final int FABRIC = RmmAllocationMode.CUDA_ASYNC_FABRIC;
  private static final long SIZE = 8 * MIB;
  private static final Map<String, Held> THE_BLOCK =
      Map.of("cuMemFree_v2", Held.ALLOCATIONS, "cuMemFreeAsync", Held.ALLOCATIONS);

  @ParameterizedTest
  @ValueSource(strings = {"initialize", "initializeAsync", "allocate", "allocateAcrossStreams", "handOver", "free",
      "freeAfterItsStream", "grow", "remap", "trim", "shutDownPools", "shutDownAsync", "pinnedPool",
      "registeredPinnedPool"})
  void everyRefusedCallIsReportedAndSurvived(String scenario) throws Exception {
    run(BesideAClientTest.withAClient(jvm()), scenario);
  }

  private static StandInSweep initializing(int mode) {
    return new StandInSweep(trial -> {
      if (!trial.attempt(() -> Rmm.initialize(mode, null, SIZE))) {
        assertFalse(Rmm.isInitialized());
        Rmm.initialize(mode, null, SIZE);
      }
    });
  }

  static void initialize() {
    initializing(PLAIN).reaching("cuCtxGetCurrent");
    initializing(MANAGED).reaching("cuCtxGetCurrent");
    initializing(POOL).reaching("cuMemAddressReserve", "cuMemCreate", "cuMemMap", "cuMemSetAccess");
    initializing(ARENA).reaching("cuMemCreate");
    initializing(POOL | MANAGED).reaching("cuMemAllocManaged");
    initializing(ARENA | MANAGED).reaching("cuMemAllocManaged");
  }

  static void initializeAsync() {
    for (int mode : new int[] {ASYNC, FABRIC}) {
      initializing(mode).leaking(THE_BLOCK).reaching("cuMemPoolCreate", "cuMemPoolSetAttribute", "cuMemFreeAsync");
    }
  }

  /** Whether or not the first try fails, the request is served in the end. */
  private static void attemptToAllocate(Trial trial, Supplier<DeviceMemoryBuffer> request) {
    List<DeviceMemoryBuffer> served = new ArrayList<>();
    long before = Rmm.getTotalBytesAllocated();
    if (!trial.attempt(() -> served.add(request.get()))) {
      assertEquals(before, Rmm.getTotalBytesAllocated());
      served.add(request.get());
    }
    trial.keep(served.get(0));
  }

  static void allocate() {
    Map.of(PLAIN, "cuMemAlloc_v2", MANAGED, "cuMemAllocManaged", ASYNC, "cuMemAllocFromPoolAsync")
        .forEach((mode, call) -> new StandInSweep(trial -> {
          trial.initialize(mode, SIZE);
          trial.keep(Rmm.alloc(KIB));
          attemptToAllocate(trial, () -> Rmm.alloc(MIB));
        }).reaching(call));
  }

  static void allocateAcrossStreams() {
    new StandInSweep(trial -> {
      trial.initialize(POOL, SIZE);
      Cuda.Stream asking = trial.stream();
      trial.keep(Rmm.alloc(2 * MIB));
      Cuda.Stream freeing = trial.stream();
      try (Gate gate = new Gate()) {
        gate.hold(freeing);
        Rmm.alloc(6 * MIB, freeing).close();
      }
      attemptToAllocate(trial, () -> Rmm.alloc(6 * MIB, asking));
    }).reaching("cuEventQuery");
  }

  private static StandInSweep freeing(int mode, boolean destroysStreamFirst) {
    return new StandInSweep(trial -> {
      trial.initialize(mode, SIZE);
      trial.keep(Rmm.alloc(KIB));
      Cuda.Stream stream = destroysStreamFirst ? Cuda.Stream.wrap(BesideAClientTest.createStream()) : trial.stream();
      DeviceMemoryBuffer buffer = Rmm.alloc(SIZE / 2, stream);
      if (destroysStreamFirst) {
        BesideAClientTest.call("cuStreamDestroy_v2", stream.getStream());
      }
      trial.attempt(buffer::close);
      assertEquals(KIB, Rmm.getTotalBytesAllocated());
    });
  }

  static void handOver() {
    freeing(POOL, false).reaching("cuEventRecord");
    freeing(POOL, true).reaching("cuCtxRecordEvent");
  }

  static void free() {
    freeing(PLAIN, false).leaking(THE_BLOCK).reaching("cuMemFree_v2");
    freeing(ASYNC, false).leaking(THE_BLOCK).reaching("cuMemFreeAsync");
  }

  static void freeAfterItsStream() {
    freeing(ASYNC, true).leaking(THE_BLOCK).reaching("cuCtxRecordEvent", "cuStreamWaitEvent", "cuMemFreeAsync");
  }

  static void grow() {
    Map.of(POOL, "cuMemCreate", POOL | MANAGED, "cuMemAllocManaged").forEach((mode, call) -> new StandInSweep(trial -> {
      trial.initialize(mode, SIZE);
      Rmm.trim();
      attemptToAllocate(trial, () -> Rmm.alloc(3 * MIB));
    }).retryingSmaller().reaching(call));
    new StandInSweep(trial -> {
      trial.initialize(POOL, SIZE);
      trial.keep(Rmm.alloc(2 * MIB));
      Rmm.trim();
      attemptToAllocate(trial, () -> Rmm.alloc(6 * MIB));
    }).retryingSmaller().reaching("cuMemCreate", "cuMemMap", "cuMemSetAccess");
  }

  /** Leaves every second chunk of a pool free. */
  private static void makeHoles(Trial trial) {
    trial.initialize(POOL, 12 * MIB);
    List<DeviceMemoryBuffer> buffers = allocateMany(6, 2 * MIB, null);
    buffers.sort(Comparator.comparingLong(MemoryBuffer::getAddress));
    for (int i = 0; i < buffers.size(); i += 2) {
      buffers.get(i).close();
    }
    // Filled last, so that no free finds work on the stream.
    buffers.stream().filter(buffer -> buffer.getRefCount() > 0).forEach(trial::keep);
  }

  static void remap() {
    new StandInSweep(trial -> {
      makeHoles(trial);
      attemptToAllocate(trial, () -> Rmm.alloc(6 * MIB));
      assertEquals(1, Rmm.getPoolSnapshot().getRemaps());
    }).reaching("cuMemMap", "cuMemSetAccess");
  }

  static void trim() {
    new StandInSweep(trial -> {
      makeHoles(trial);
      trial.attempt(Rmm::trim);
    }).reaching("cuMemUnmap", "cuMemRelease");
    Map.of(POOL | MANAGED, "cuMemFree_v2", ASYNC, "cuMemPoolTrimTo").forEach((mode, call) -> new StandInSweep(trial -> {
      trial.initialize(mode, SIZE);
      trial.attempt(Rmm::trim);
    }).leaking(THE_BLOCK).reaching(call));
  }

  private static StandInSweep shuttingDown(int mode) {
    return new StandInSweep(trial -> {
      trial.initialize(mode, SIZE);
      Rmm.alloc(MIB).close();
      trial.attempt(Rmm::shutdown);
      assertFalse(Rmm.isInitialized());
      Rmm.initialize(mode, null, SIZE);
    });
  }

  static void shutDownPools() {
    shuttingDown(POOL).reaching("cuEventSynchronize", "cuMemUnmap", "cuMemRelease", "cuMemAddressFree");
    shuttingDown(POOL | MANAGED).leaking(THE_BLOCK).reaching("cuMemFree_v2");
  }

  static void shutDownAsync() {
    shuttingDown(ASYNC).reaching("cuMemPoolDestroy");
  }

  private static void usePinnedPool(long size) {
    long pool = Rmm.newPinnedPoolMemoryResource(size, size);
    try {
      long address = Rmm.allocFromPinnedPool(pool, size);
      assertTrue(address > 0);
      Rmm.freeFromPinnedPool(pool, address, size);
    } finally {
      Rmm.releasePinnedPoolMemoryResource(pool);
    }
  }

  private static StandInSweep pinning(long size) {
    return new StandInSweep(trial -> {
      trial.attempt(() -> usePinnedPool(size));
      PinnedMemoryPool.initialize(size);
      try (HostMemoryBuffer everything = PinnedMemoryPool.tryAllocate(size)) {
        assertNotNull(everything);
      }
      PinnedMemoryPool.shutdown();
    });
  }

  static void pinnedPool() {
    pinning(MIB).leaking(Map.of("cuMemFreeHost", Held.ALLOCATIONS)).reaching("cuMemHostAlloc", "cuMemFreeHost");
  }

  /** Unregistering is a wait and then the release, and memory that the device may still use has to stay. */
  static void registeredPinnedPool() {
    pinning(32 * MIB).leaking(Map.of("cuCtxSynchronize", Held.REGISTRATIONS, "cuMemHostUnregister", Held.REGISTRATIONS))
        .reaching("cuMemHostRegister_v2", "cuMemHostUnregister");
  }
}
