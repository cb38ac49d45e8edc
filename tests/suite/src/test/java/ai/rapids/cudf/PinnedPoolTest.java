package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.sun.management.OperatingSystemMXBean;
import java.io.File;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class PinnedPoolTest extends DeviceTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(longs = {15 * KIB, 16 * MIB + 256, 65 * MIB + 256})
  void everyByteIsUsableAndThenMemoryIsPageable(long size) {
    PinnedMemoryPool.initialize(size);
    assertEquals(size, PinnedMemoryPool.getTotalPoolSizeBytes());
    HostMemoryBuffer all = own(PinnedMemoryPool.tryAllocate(size));
    assertNull(PinnedMemoryPool.tryAllocate(1));
    assertEquals(0, own(PinnedMemoryPool.tryAllocate(0)).getLength());
    assertEquals(1, own(PinnedMemoryPool.allocate(1)).getLength());
    // Only pinned memory can be filled by the device.
    Cuda.memset(all.getAddress(), (byte) 6, size);
    assertEquals(6, all.getByte(size - 1));
  }

  @Test
  void hostBuffersPreferThePool() {
    assertNull(PinnedMemoryPool.tryAllocate(1));
    PinnedMemoryPool.initialize(KIB, 0, false, 2);
    own(HostMemoryBuffer.allocate(KIB, false));
    try (HostMemoryBuffer pinned = HostMemoryBuffer.allocate(KIB)) {
      assertNull(PinnedMemoryPool.tryAllocate(pinned.getLength()));
    }
    assertNotNull(own(PinnedMemoryPool.tryAllocate(KIB)));
  }

  @Test
  void aFailureIsLoggedAndMayBeRetried() throws Exception {
    assertThrows(IllegalArgumentException.class, () -> PinnedMemoryPool.initialize(KIB, 0, true, 0));
    assertContains(logged(unused -> {
      PinnedMemoryPool.initialize(-77);
      assertFalse(PinnedMemoryPool.isInitialized());
      PinnedMemoryPool.initialize(1L << 55);
      PinnedMemoryPool.initialize(KIB);
    }), "must not be negative, but is -77", "Could not allocate native memory");
    assertTrue(PinnedMemoryPool.isInitialized());
    assertThrows(IllegalStateException.class, () -> PinnedMemoryPool.initialize(KIB));
  }

  @Test
  void memoryOutlivesShutdownUntilItsBuffersClose() {
    PinnedMemoryPool.initialize(64 * MIB);
    HostMemoryBuffer survivor = own(PinnedMemoryPool.tryAllocate(MIB));
    PinnedMemoryPool.shutdown();
    assertNull(PinnedMemoryPool.tryAllocate(1));
    survivor.setMemory(0, MIB, (byte) 4);
    assertFilled(survivor, 4, null);
  }

  @Test
  void rawHandlesAndPointersAreChecked() {
    long pool = Rmm.newPinnedPoolMemoryResource(256, 2 * KIB);
    long other = Rmm.newPinnedPoolMemoryResource(KIB, KIB);
    assertEquals(0, Rmm.allocFromPinnedPool(pool, 0));
    long block = Rmm.allocFromPinnedPool(pool, 2 * KIB);
    assertThrows(IllegalArgumentException.class, () -> Rmm.freeFromPinnedPool(other, block, 2 * KIB));
    assertThrows(IllegalArgumentException.class, () -> Rmm.freeFromPinnedPool(pool, block + 256, 256));
    assertThrows(IllegalArgumentException.class, () -> Rmm.freeFromPinnedPool(pool, block, KIB));
    assertThrows(IllegalArgumentException.class, () -> Rmm.freeFromFallbackPinnedPool(block, 2 * KIB));
    assertEquals(-1, Rmm.allocFromPinnedPool(pool, 1));
    Rmm.freeFromPinnedPool(pool, block, 2 * KIB);
    assertThrows(IllegalArgumentException.class, () -> Rmm.freeFromPinnedPool(pool, block, 2 * KIB));
    Rmm.releasePinnedPoolMemoryResource(pool);
    Rmm.releasePinnedPoolMemoryResource(other);
    for (long bad : new long[] {pool, 12345}) {
      assertThrows(RmmException.class, () -> Rmm.allocFromPinnedPool(bad, 1));
      assertThrows(RmmException.class, () -> Rmm.releasePinnedPoolMemoryResource(bad));
      assertThrows(RmmException.class, () -> Rmm.setCudfPinnedPoolMemoryResource(bad));
    }
  }

  @Test
  void theFallbackTriesTheChosenPoolFirst() {
    long pool = Rmm.newPinnedPoolMemoryResource(KIB, KIB);
    assertEquals(0, Rmm.setCudfPinnedPoolMemoryResource(pool));
    long[] sizes = {KIB, KIB, 65 * MIB};
    long[] blocks = Arrays.stream(sizes).map(Rmm::allocFromFallbackPinnedPool).toArray();
    assertEquals(-1, Rmm.allocFromPinnedPool(pool, 1));
    assertThrows(OutOfMemoryError.class, () -> Rmm.allocFromFallbackPinnedPool(1L << 55));
    assertFalse(Rmm.configureDefaultCudfPinnedPoolSize(MIB));
    Rmm.releasePinnedPoolMemoryResource(pool);
    assertThrows(IllegalArgumentException.class, () -> Rmm.freeFromFallbackPinnedPool(blocks[0], 1));
    for (int i = 0; i < sizes.length; i++) {
      Cuda.memset(blocks[i], (byte) 1, sizes[i]);
      Rmm.freeFromFallbackPinnedPool(blocks[i], sizes[i]);
    }
  }

  @Test
  void holesDoNotGetInTheWayOfLargerRequests() {
    PinnedMemoryPool.initialize(48 * MIB);
    List<HostMemoryBuffer> small = new ArrayList<>();
    for (int i = 0; i < 2 * 65_536; i++) {
      small.add(PinnedMemoryPool.tryAllocate(256));
    }
    for (int i = 0; i < small.size(); i += 2) {
      small.get(i).close();
      own(small.get(i + 1));
    }
    for (int i = 0; i < 15_000; i++) {
      assertNotNull(own(PinnedMemoryPool.tryAllocate(KIB)));
    }
  }

  @Test
  @Tag("process")
  void withoutASizeThePoolStartsEmptyAndGrowsInProportion() throws Exception {
    new Jvm(folder).option("-Xmx64m").run(PinnedPoolTest.class, "growWithoutASize").succeeded();
  }

  static void growWithoutASize() {
    PinnedMemoryPool.initialize();
    assertTrue(PinnedMemoryPool.getTotalPoolSizeBytes() > 400 * MIB);
    assertEquals(0, gauge("pinnedHeldBytes"));
    List<HostMemoryBuffer> buffers = Stream.generate(() -> PinnedMemoryPool.tryAllocate(4 * MIB)).limit(80).toList();
    assertEquals(320 * MIB, gauge("pinnedLiveBytes"));
    assertTrue(gauge("pinnedHeldBytes") <= 400 * MIB);
    assertNull(PinnedMemoryPool.tryAllocate(hostBytes() / 2));
    assertEquals(1, gauge("pinnedFallbacks"));
    buffers.forEach(HostMemoryBuffer::close);
    assertEquals(0, gauge("pinnedLiveBytes"));
    assertEquals(320 * MIB, gauge("pinnedPeakBytes"));
  }

  @Test
  @Tag("process")
  void processesOnOneHostShareItsMemory() throws Exception {
    Jvm jvm = new Jvm(folder).option("-Xmx64m");
    inThreads(2, index -> jvm.run(PinnedPoolTest.class, "awaitASmallerShare").succeeded());
  }

  /** Alone, a process has nearly half of the host. Other tests' processes may come and go, so this sets no floor. */
  static void awaitASmallerShare() throws Exception {
    PinnedMemoryPool.initialize();
    assertTrue(PinnedMemoryPool.isInitialized());
    await(() -> PinnedMemoryPool.getTotalPoolSizeBytes() <= hostBytes() / 4, "The share stays as it was");
    Files.createTempFile(Path.of(""), "shared", "");
    await(() -> new File(".").list((parent, name) -> name.startsWith("shared")).length == 2, "The other has no share");
  }

  private static void await(BooleanSupplier condition, String failure) throws InterruptedException {
    for (int tries = 0; !condition.getAsBoolean(); tries++) {
      assertTrue(tries < 4000, failure);
      Thread.sleep(10);
    }
  }

  private static long hostBytes() {
    return ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class).getTotalMemorySize();
  }

  private static long gauge(String name) {
    return Rmm.getGauges().get(name).getAsLong();
  }

  @Test
  @Tag("process")
  void theDefaultPoolIsConfiguredOnce() throws Exception {
    new Jvm(folder).run(PinnedPoolTest.class, "configureTwice").succeeded();
  }

  static void configureTwice() {
    assertTrue(PinnedMemoryPool.configureDefaultCudfPinnedPoolSize(0));
    assertFalse(Rmm.configureDefaultCudfPinnedPoolSize(MIB));
    Rmm.freeFromFallbackPinnedPool(Rmm.allocFromFallbackPinnedPool(KIB), KIB);
  }
}
