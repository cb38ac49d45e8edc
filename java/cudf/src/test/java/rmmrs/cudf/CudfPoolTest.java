package rmmrs.cudf;

import static ai.rapids.cudf.RmmAllocationMode.ARENA;
import static ai.rapids.cudf.RmmAllocationMode.CUDA_ASYNC;
import static ai.rapids.cudf.RmmAllocationMode.CUDA_ASYNC_FABRIC;
import static ai.rapids.cudf.RmmAllocationMode.CUDA_DEFAULT;
import static ai.rapids.cudf.RmmAllocationMode.CUDA_MANAGED_MEMORY;
import static ai.rapids.cudf.RmmAllocationMode.POOL;
import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmCudaAsyncMemoryResource;
import ai.rapids.cudf.RmmCudaMemoryResource;
import ai.rapids.cudf.RmmDeviceMemoryResource;
import ai.rapids.cudf.RmmLimitingResourceAdaptor;
import ai.rapids.cudf.RmmPoolMemoryResource;
import ai.rapids.cudf.RmmTrackingResourceAdaptor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.Deque;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** NVIDIA's own jar, with its librmm, over our pool on a host device of 1 GiB. */
class CudfPoolTest {
  private static final long MIB = 1 << 20;
  private static final long SIZE = 64 * MIB;

  private final Deque<DeviceMemoryBuffer> held = new ArrayDeque<>();

  @BeforeAll
  static void install() {
    NoGpu.prepare();
    assertNull(CudfPool.getSnapshot());
    Rmm.initialize(CUDA_DEFAULT, null, 0);
    assertContains(assertThrows(IllegalStateException.class, CudfPool::install), "before Rmm.initialize");
    Rmm.shutdown();
    System.setProperty("ai.rapids.cudf.pool.remap", "never");
    assertContains(assertThrows(IllegalArgumentException.class, CudfPool::install), "pool.remap is 'never'");
    System.clearProperty("ai.rapids.cudf.pool.remap");
    CudfPool.install();
  }

  @AfterEach
  void shutDown() {
    System.clearProperty("ai.rapids.cudf.pool.remap");
    held.forEach(DeviceMemoryBuffer::close);
    Rmm.shutdown();
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, CUDA_ASYNC})
  void eachModeGetsOurPoolUnderTheLogAndTheTracker(int mode, @TempDir Path folder) throws Exception {
    Path log = folder.resolve("log.csv");
    Rmm.initialize(mode, Rmm.logTo(log.toFile()), SIZE);
    CudfPool.install();
    long address;
    try (DeviceMemoryBuffer buffer = Rmm.alloc(3 * MIB); DeviceMemoryBuffer empty = Rmm.alloc(0)) {
      address = buffer.getAddress();
      assertEquals(0, empty.getAddress());
      assertEquals(3 * MIB, Rmm.getTotalBytesAllocated());
      PoolSnapshot pool = CudfPool.getSnapshot();
      assertEquals(SIZE, pool.getMaximumBytes());
      assertEquals(3 * MIB, pool.getLiveBytes());
      // The driver takes and gives parked memory in steps of 32 MiB.
      assertEquals(SIZE - 3 * MIB, pool.getFreeBytes(), mode == CUDA_ASYNC ? 32 * MIB : 0);
      assertEquals(2 * MIB, pool.getChunkBytes());
    }
    assertEquals(0, CudfPool.getSnapshot().getLiveBytes());
    Rmm.shutdown();
    assertNull(CudfPool.getSnapshot());
    assertTrue(Files.readString(log).contains(",free,0x" + Long.toHexString(address) + "," + 3 * MIB));
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, CUDA_ASYNC})
  void ourRefusalRunsTheHandlerAndThenArrivesWithOurExplanation(int mode) {
    // Fragmented, since in CUDA_ASYNC mode cuDF's limiter refuses for a pool that is merely full.
    System.setProperty("ai.rapids.cudf.pool.remap", "false");
    Rmm.initialize(mode, null, SIZE);
    fragment();
    assertContains(assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(16 * MIB)),
        "rmm-rs: requested 16777216 bytes (16.0 MiB), but the pool is fragmented");
    Rmm.setEventHandler(new FreeOne());
    held.add(Rmm.alloc(16 * MIB));
    assertEquals(4, held.size());
    assertEquals(40 * MIB, CudfPool.getSnapshot().getLiveBytes());
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, CUDA_ASYNC})
  void aPoolFarSmallerThanAChunkHasItsExactSize(int mode) {
    Rmm.initialize(mode, null, 1536);
    held.add(Rmm.alloc(1536));
    assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(1));
    assertEquals(1536, CudfPool.getSnapshot().getLiveBytes());
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, CUDA_ASYNC})
  void aRequestBeyondAnyDeviceIsAnOrdinaryRefusal(int mode) {
    Rmm.initialize(mode, null, SIZE);
    Rmm.alloc(MIB).close();
    for (long bytes : new long[] {1L << 48, 1L << 62, Long.MAX_VALUE}) {
      assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(bytes));
    }
    held.add(Rmm.alloc(SIZE));
  }

  @Test
  void aFragmentedPoolRemaps() {
    Rmm.initialize(CUDA_ASYNC, null, SIZE);
    fragment();
    held.add(Rmm.alloc(32 * MIB));
    assertEquals(1, CudfPool.getSnapshot().getRemaps());
    assertEquals(SIZE, CudfPool.getSnapshot().getMappedBytes());
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, CUDA_ASYNC})
  @Timeout(60)
  void onlyInPlaceOfTheDriversPoolIsIdleMemoryOpenToOtherLibraries(int mode) throws Exception {
    Rmm.initialize(mode, null, 768 * MIB);
    Rmm.alloc(768 * MIB).close();
    while (mode == CUDA_ASYNC && CudfPool.getSnapshot().getParkedBytes() < 768 * MIB) {
      Thread.sleep(10);
    }
    assertEquals(768 * MIB, CudfPool.getSnapshot().getFreeBytes());
    Executable neighbour = () -> new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 512 * MIB, 512 * MIB).close();
    if (mode == CUDA_ASYNC) {
      assertDoesNotThrow(neighbour);
    } else {
      assertThrows(OutOfMemoryError.class, neighbour);
    }
  }

  @Test
  void inPlaceOfTheDriversPoolOnlyTheLimiterRefuses() {
    Rmm.initialize(CUDA_ASYNC, null, SIZE);
    for (int i = 0; i < 64; i++) {
      held.add(Rmm.alloc(MIB));
    }
    for (int i = 0; i < 32; i++) {
      held.pop().close();
      held.add(held.pop());
    }
    held.add(Rmm.alloc(32 * MIB));
    assertTrue(CudfPool.getSnapshot().getMappedBytes() > SIZE);
    assertFalse(assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(1)).getMessage().contains("rmm-rs"));
  }

  /** Without a GPU, NVIDIA's own pools fail in the CUDA runtime. */
  @ParameterizedTest
  @ValueSource(ints = {POOL | CUDA_MANAGED_MEMORY, ARENA | CUDA_MANAGED_MEMORY, CUDA_ASYNC_FABRIC})
  void managedAndFabricMemoryStayNvidias(int mode) {
    try {
      Rmm.initialize(mode, null, SIZE);
    } catch (RuntimeException | OutOfMemoryError noGpu) {
      assertFalse(noGpu.getMessage().contains("rmm-rs"), noGpu.getMessage());
    }
    assertNull(CudfPool.getSnapshot());
  }

  @Test
  void aPoolOverAnAdaptorStaysNvidias() {
    Rmm.setCurrentDeviceResource(new RmmPoolMemoryResource<>(
        new RmmLimitingResourceAdaptor<>(new RmmCudaMemoryResource(), SIZE, 256), 0, SIZE), null, false);
    assertNull(CudfPool.getSnapshot());
  }

  @Test
  void anAsyncResourceWithoutALimiterGrows() {
    Rmm.setCurrentDeviceResource(
        new RmmTrackingResourceAdaptor<>(new RmmCudaAsyncMemoryResource(4 * MIB, 4 * MIB), 256), null, false);
    held.add(Rmm.alloc(SIZE));
    assertEquals(SIZE, CudfPool.getSnapshot().getLiveBytes());
  }

  @Test
  void anAsyncResourceUnderALimiterOfItsSizeStaysWithinIt() {
    Rmm.setCurrentDeviceResource(
        new RmmLimitingResourceAdaptor<>(new RmmCudaAsyncMemoryResource(SIZE, SIZE), SIZE, 512), null, false);
    fragment();
    held.add(Rmm.alloc(32 * MIB));
    assertEquals(SIZE, CudfPool.getSnapshot().getMappedBytes());
  }

  @Test
  void aSecondPoolIsIndependent() {
    try (RmmDeviceMemoryResource small = new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), MIB, MIB)) {
      Rmm.initialize(POOL, null, SIZE);
      held.add(Rmm.alloc(SIZE));
      assertTrue(small.getHandle() != 0);
    }
    assertEquals(SIZE, CudfPool.getSnapshot().getLiveBytes());
  }

  @Test
  void aPoolThatCannotBeMadeIsAnErrorAndLeavesRmmUninitialized() {
    assertContains(assertThrows(OutOfMemoryError.class, () -> Rmm.initialize(POOL, null, 2048 * MIB)),
        "cannot create a pool of 2147483648 bytes");
    assertContains(assertThrows(IllegalArgumentException.class, () -> Rmm.initialize(CUDA_ASYNC, null, -1)),
        "-1 bytes");
    assertFalse(Rmm.isInitialized());
  }

  @Test
  void everyShutdownReturnsTheMemory() {
    for (int cycle = 0; cycle < 100; cycle++) {
      Rmm.initialize(new int[] {POOL, ARENA, CUDA_ASYNC}[cycle % 3], null, 768 * MIB);
      assertEquals(768 * MIB, CudfPool.getSnapshot().getFreeBytes());
      Rmm.alloc(MIB).close();
      Rmm.shutdown();
    }
  }

  /** {@code Rmm.shutdown} refuses while Java holds a buffer, so this takes the chain apart itself. */
  @Test
  void aReleasedPoolKeepsTheChunkOfALiveBlockUntilThatGoes() {
    Rmm.initialize(POOL, null, 768 * MIB);
    RmmTrackingResourceAdaptor<RmmDeviceMemoryResource> tracker = Rmm.getTracker();
    held.add(Rmm.alloc(MIB));
    Rmm.setCurrentDeviceResource(null, tracker, true);
    tracker.getWrapped().close();
    assertThrows(OutOfMemoryError.class, () -> Rmm.initialize(POOL, null, 1024 * MIB));
    new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 1022 * MIB, 1022 * MIB).close();
    // A buffer is freed through the current chain, and the old tracker still leads to its pool.
    Rmm.setCurrentDeviceResource(tracker, null, true);
    held.pop().close();
    Rmm.shutdown();
    Rmm.initialize(POOL, null, 1024 * MIB);
    assertEquals(1024 * MIB, CudfPool.getSnapshot().getFreeBytes());
  }

  @Test
  void aBufferOfAnotherPoolGoesBackToThatPool() {
    Rmm.initialize(POOL, null, 768 * MIB);
    held.add(Rmm.alloc(512 * MIB));
    Rmm.setCurrentDeviceResource(null, Rmm.getTracker(), true).close();
    Rmm.initialize(POOL, null, SIZE);
    held.pop().close();
    assertEquals(0, CudfPool.getSnapshot().getLiveBytes());
    Rmm.shutdown();
    Rmm.initialize(POOL, null, 1024 * MIB);
  }

  /** Leaves every other 8 MiB of the pool free. */
  private void fragment() {
    for (int i = 0; i < 8; i++) {
      held.add(Rmm.alloc(8 * MIB));
    }
    for (int i = 0; i < 4; i++) {
      held.pop().close();
      held.add(held.pop());
    }
  }

  private static void assertContains(Throwable failure, String words) {
    assertTrue(failure.getMessage().contains(words), failure.getMessage());
  }

  private final class FreeOne extends FailureHandler {
    @Override
    public boolean onAllocFailure(long bytes, int retries) {
      held.pop().close();
      return true;
    }
  }
}
