package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Initialization, and what every mode has in common. */
class ModesTest extends DeviceTest {
  @ParameterizedTest
  @CsvSource({
    "0, TRACK(CUDA()), false", "2, TRACK(MANAGED()), false", "64, TRACK(CUDA()), false",
    "1, TRACK(POOL(CUDA(), true", "3, TRACK(POOL(MANAGED(), true", "13, TRACK(POOL(CUDA(), true",
    "4, TRACK(ARENA(CUDA(), true", "6, TRACK(ARENA(MANAGED(), true", "28, TRACK(ARENA(CUDA(), true",
    "8, TRACK(LIMIT(ASYNC(, true", "24, TRACK(LIMIT(ASYNC(, true",
  })
  void eachModeBuildsItsChainAndHoldsData(int mode, String chain, boolean pooled) {
    Rmm.initialize(mode, null, 32 * MIB);
    assertTrue(Rmm.isInitialized());
    assertTrue(Rmm.getCurrentDeviceResource().toString().startsWith(chain), Rmm.getCurrentDeviceResource().toString());
    assertEquals(pooled, Rmm.isPoolingEnabled());
    assertEquals(pooled ? 32 * MIB : -1, Rmm.getPoolSize());
    Cuda.Stream stream = own(new Cuda.Stream(true));
    List<DeviceMemoryBuffer> buffers = new ArrayList<>();
    for (long size : new long[] {1, 255, 257, 10_000, MIB, 5 * MIB + 1}) {
      DeviceMemoryBuffer buffer = own(Rmm.alloc(size, stream));
      assertEquals(0, buffer.getAddress() % 256);
      fill(buffer, (int) size + 7, stream);
      buffers.add(buffer);
    }
    buffers.forEach(buffer -> assertFilled(buffer, (int) buffer.getLength() + 7, stream));
    assertEquals(buffers.stream().mapToLong(MemoryBuffer::getLength).sum(), Rmm.getTotalBytesAllocated());
  }

  @Test
  void fabricModeWorksOrIsRefusedSoThatArenaCanFollow() {
    try {
      Rmm.initialize(RmmAllocationMode.CUDA_ASYNC_FABRIC, null, 32 * MIB);
    } catch (CudfException unsupported) {
      System.out.println("CUDA_ASYNC_FABRIC is refused: " + unsupported.getMessage());
      assertFalse(onHost() || Rmm.isInitialized());
      Rmm.initialize(ARENA, null, 32 * MIB);
    }
    assertWholePoolIsAllocatable();
  }

  @ParameterizedTest
  @ValueSource(ints = {ASYNC | MANAGED, ASYNC | MANAGED | POOL})
  void asyncManagedMemoryIsRefused(int mode) {
    assertThrows(IllegalArgumentException.class, () -> Rmm.initialize(mode, null, MIB));
    assertFalse(Rmm.isInitialized());
  }

  @ParameterizedTest
  @ValueSource(ints = {0, MANAGED})
  void thePoolSizeIsIgnoredWithoutAPool(int mode) {
    Rmm.initialize(mode, null, -1);
    assertEquals(KIB, own(Rmm.alloc(KIB)).getLength());
    assertThrows(IllegalStateException.class, () -> Rmm.initialize(mode, null, -1));
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA, ASYNC})
  void aFailedInitializeLeavesNothingBehind(int mode) {
    long tooLarge = Cuda.memGetInfo().total + GIB;
    assertThrows(OutOfMemoryError.class, () -> Rmm.initialize(mode, null, tooLarge));
    assertThrows(OutOfMemoryError.class, () -> Rmm.initialize(mode, null, Long.MAX_VALUE));
    assertContains(assertThrows(IllegalArgumentException.class, () -> Rmm.initialize(mode, null, -5)).getMessage(),
        "-5");
    long free = Cuda.memGetInfo().free;
    assertThrows(CudfException.class, () -> Rmm.initialize(mode, Rmm.logTo(new File("/dev/null/log")), GIB));
    assertFalse(Rmm.isInitialized());
    assertTrue(Cuda.memGetInfo().free > free - GIB / 2);
    Rmm.initialize(mode, null, MIB);
    assertWholePoolIsAllocatable();
  }

  @ParameterizedTest
  @ValueSource(ints = {0, POOL, MANAGED, POOL | MANAGED, ARENA, ASYNC})
  void unusualSizes(int mode) {
    Rmm.initialize(mode, null, 8 * MIB);
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler);
    try (DeviceMemoryBuffer empty = Rmm.alloc(0)) {
      assertEquals(0, empty.getAddress());
      assertEquals(0, empty.getLength());
    }
    assertContains(assertThrows(IllegalArgumentException.class, () -> Rmm.alloc(-256)).getMessage(), "-256");
    assertOutOfMemory(3L << 60, null);
    assertOutOfMemory(Long.MAX_VALUE, null);
    assertEquals(List.of("failure#0 " + (3L << 60), "failure#0 " + Long.MAX_VALUE), handler.calls);
    assertEquals(0, Rmm.getMaximumTotalBytesAllocated());
  }

  @ParameterizedTest
  @CsvSource({
    "1, 0, 0", "1, 1024, 1024", "1, 1279, 1024", "4, 1024, 1024", "4, 500000, 499968", "3, 1024, 1024",
    "1, 2097408, 2097408", "1, 16777472, 16777472", "4, 9999872, 9999872", "3, 16777472, 16777472",
  })
  void everyByteIsUsableAndNotOneMore(int mode, long poolSize, long usable) {
    Rmm.initialize(mode, null, poolSize);
    assertOutOfMemory(usable + 1, null);
    for (long first : new long[] {usable, 0, Math.min(usable, 256)}) {
      try (DeviceMemoryBuffer head = Rmm.alloc(first); DeviceMemoryBuffer rest = Rmm.alloc(usable - first)) {
        assertEquals(usable, head.getLength() + rest.getLength());
        assertOutOfMemory(1, null);
      }
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, POOL | MANAGED})
  void mixedSizesArePackedWithoutGaps(int mode) {
    Rmm.initialize(mode, null, 256 * MIB);
    for (long size : new long[] {256, 3 * MIB, 1024, 3 * MIB + 256, 64 * KIB, 20 * MIB}) {
      own(Rmm.alloc(size));
    }
    own(Rmm.alloc(256 * MIB - Rmm.getTotalBytesAllocated()));
    assertOutOfMemory(1, null);
  }

  @Test
  void asyncCountsInUnitsOf512() {
    Rmm.initialize(ASYNC, null, MIB);
    allocateMany(2048, 1, null).forEach(this::own);
    assertContains(assertOutOfMemory(1, null).getMessage(), "full", "live 1048576 bytes");
    assertEquals(2048, Rmm.getTotalBytesAllocated());
  }

  @Test
  void beforeInitializeAndAfterShutdown() {
    for (int round = 0; round < 2; round++) {
      try (DeviceMemoryBuffer plain = Rmm.alloc(KIB)) {
        fill(plain, 3, null);
        assertFilled(plain, 3, null);
        Rmm.resetScopedMaximumBytesAllocated(5);
        assertEquals(0, Rmm.getTotalBytesAllocated());
        assertEquals(0, Rmm.getMaximumTotalBytesAllocated());
        assertEquals(0, Rmm.getScopedMaximumBytesAllocated());
        assertEquals(-1, Rmm.getPoolSize());
        assertEquals(0, Rmm.trim());
        assertNull(Rmm.getTracker());
        assertNull(Rmm.getPoolSnapshot());
        assertNull(Rmm.getCurrentDeviceResource());
        assertThrows(RmmException.class, () -> Rmm.setEventHandler(new Recorder()));
      }
      Rmm.initialize(POOL, null, MIB);
      Rmm.alloc(KIB).close();
      Rmm.shutdown();
    }
  }

  @Test
  void allocCudaBypassesEverything() {
    Rmm.initialize(POOL, null, KIB);
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler, true);
    try (CudaMemoryBuffer direct = Rmm.allocCuda(MIB, null); CudaMemoryBuffer slice = direct.slice(KIB, KIB)) {
      fill(direct, 9, null);
      assertFilled(slice, 9, null);
    }
    assertThrows(OutOfMemoryError.class, () -> CudaMemoryBuffer.allocate(1L << 60));
    assertEquals(0, Rmm.getMaximumTotalBytesAllocated());
    assertEquals(List.of(), handler.calls);
  }

  @Test
  void theDeviceIsFixedWhileInitialized() throws Exception {
    Rmm.initialize(POOL, null, MIB);
    int device = Cuda.getDevice();
    Cuda.setDevice(device);
    assertThrows(CudfException.class, () -> Cuda.setDevice(device + 1));
    inThreads(1, index -> assertEquals(device, Cuda.getDevice()));
  }
}
