package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What is particular to each resource and adaptor beyond cuDF's. */
class ToolboxResourcesTest extends DeviceTest {
  @TempDir Path folder;

  private static RmmStatisticsResourceAdaptor<RmmCudaMemoryResource> counted() {
    return new RmmStatisticsResourceAdaptor<>(new RmmCudaMemoryResource());
  }

  private static void assertRefused(String value, Runnable attempt) {
    assertContains(assertThrows(IllegalArgumentException.class, attempt::run).getMessage(), value);
  }

  private static List<Long> figures(RmmStatistics read) {
    return List.of(read.getCurrentBytes(), read.getPeakBytes(), read.getTotalBytes(), read.getCurrentCount(),
        read.getPeakCount(), read.getTotalCount());
  }

  @Test
  void fixedSizeUsesEveryPreallocatedBlockBeforeItGrows() {
    var upstream = counted();
    var fixed = own(new RmmFixedSizeMemoryResource<>(upstream, 700, 1000));
    assertEquals(768, fixed.getBlockSize());
    for (int i = 0; i < 1000; i++) {
      own(fixed.allocateBuffer(1 + i % 768));
    }
    assertEquals(768_000, upstream.getStatistics().getCurrentBytes());
    own(fixed.allocateBuffer(1));
    assertEquals(2 * 768_000, upstream.getStatistics().getCurrentBytes());
    assertRefused("769", () -> fixed.allocateBuffer(769));
    assertRefused("is 0", () -> new RmmFixedSizeMemoryResource<>(upstream, 0, 1));
    assertRefused("-2", () -> new RmmFixedSizeMemoryResource<>(upstream, 1, -2));
    assertEquals(MIB, own(new RmmFixedSizeMemoryResource<>(counted())).getBlockSize());
  }

  @Test
  void aBinAddedLateLeavesEarlierBuffersWhereTheyCameFrom() {
    var bin = own(counted());
    var upstream = counted();
    var binning = own(new RmmBinningMemoryResource<>(upstream, 8, 9));
    DeviceMemoryBuffer early = binning.allocateBuffer(5000);
    binning.addBin(10_000, bin);
    DeviceMemoryBuffer late = binning.allocateBuffer(5001);
    assertEquals(List.of(5000L, 5001L),
        List.of(upstream.getStatistics().getCurrentBytes(), bin.getStatistics().getCurrentBytes()));
    early.close();
    late.close();
    assertEquals(0, upstream.getStatistics().getCurrentBytes() | bin.getStatistics().getCurrentBytes());
    own(binning.allocateBuffer(257));
    assertEquals(128 * 512, upstream.getStatistics().getCurrentBytes());
    binning.addBin(300);
    assertArrayEquals(new long[] {256, 300, 512, 10_000}, binning.getBinSizes());
    assertRefused("512", () -> binning.addBin(512));
    assertRefused("size 0", () -> binning.addBin(0));
    assertRefused("-1", () -> binning.addBin(-1));
    assertRefused("77", () -> binning.addBin(77, new RmmPrefetchResourceAdaptor<>(binning)));
    assertRefused("9 and 8", () -> new RmmBinningMemoryResource<>(upstream, 9, 8));
  }

  @Test
  void callbacksSeeTheStreamAndTheirFailuresArrive() {
    Cuda.Stream stream = own(new Cuda.Stream(true));
    RuntimeException thrown = new RuntimeException();
    List<Long> freed = new ArrayList<>();
    var resource = own(new RmmCallbackMemoryResource((size, on) -> {
      assertEquals(stream.getStream(), on.getStream());
      if (size == 1) {
        throw thrown;
      }
      return size == 2 ? 0 : size;
    }, (address, size, on) -> freed.add(address)));
    assertSame(thrown, assertThrows(RuntimeException.class, () -> resource.allocateBuffer(1, stream)));
    assertThrows(OutOfMemoryError.class, () -> resource.allocateBuffer(2, stream));
    assertRefused("0x3", () -> resource.allocateBuffer(3, stream));
    DeviceMemoryBuffer outlivesItsStream = resource.allocateBuffer(512, stream);
    stream.close();
    outlivesItsStream.close();
    assertEquals(List.of(3L, 512L), freed);
  }

  @Test
  void buffersThatACallbackHoldsForAPoolDoNotBlockShutdown() {
    var base = own(counted());
    Rmm.setCurrentDeviceResource(new RmmPoolMemoryResource<>(ConformanceTest.callbacksOver(base), MIB, MIB), null,
        false);
    Rmm.shutdown(0, 0, TimeUnit.SECONDS);
    assertEquals(List.of(0L, MIB, MIB, 0L, 1L, 1L), figures(base.getStatistics()));
  }

  @Test
  void statisticsScopesNest() {
    var statistics = own(counted());
    DeviceMemoryBuffer before = statistics.allocateBuffer(10);
    try (var outer = statistics.push()) {
      own(statistics.allocateBuffer(100));
      var inner = statistics.push();
      statistics.allocateBuffer(1000).close();
      before.close();
      assertThrows(IllegalStateException.class, outer::close);
      inner.close();
      statistics.allocateBuffer(1).close();
      assertEquals(List.of(-10L, 1000L, 1000L, -1L, 1L, 1L), figures(inner.getStatistics()));
      assertEquals(List.of(90L, 1100L, 1101L, 0L, 2L, 3L), figures(outer.getStatistics()));
    }
    assertEquals(List.of(100L, 1110L, 1111L, 1L, 3L, 4L), figures(statistics.getStatistics()));
  }

  @Test
  void aFailureCallbackMakesRoom() {
    var limit = new RmmLimitingResourceAdaptor<>(new RmmCudaMemoryResource(), KIB, 256);
    DeviceMemoryBuffer hog = limit.allocateBuffer(1000);
    assertEquals(List.of(KIB, KIB), List.of(limit.getAllocatedBytes(), limit.getAllocationLimit()));
    var resource = own(new RmmFailureCallbackResourceAdaptor<>(limit, (size, retries) -> {
      if (retries == 2) {
        hog.close();
      }
      return true;
    }));
    own(resource.allocateBuffer(1));
    assertEquals(256, limit.getAllocatedBytes());
  }

  @Test
  void managedMemoryIsPrefetched() {
    var plain = new RmmManagedMemoryResource();
    var prefetching = own(new RmmPrefetchResourceAdaptor<>(plain));
    assertTrue(
        CudaMemory.describe(own(plain.allocateBuffer(4 * MIB)).getAddress()).getLastPrefetchLocation().isEmpty());
    DeviceBuffer buffer = own(new DeviceBuffer(4 * MIB, null, prefetching));
    Cuda.deviceSynchronize();
    assertEquals(Cuda.getDevice(), CudaMemory.describe(buffer.getAddress()).getLastPrefetchLocation().getAsInt());
    buffer.prefetch(CudaMemory.HOST);
    Cuda.deviceSynchronize();
    assertEquals(CudaMemory.HOST, CudaMemory.describe(buffer.getAddress()).getLastPrefetchLocation().getAsInt());
    assertRefused("99", () -> buffer.prefetch(99));
  }

  @Test
  void anAlignedAdaptorAlignsFromItsThresholdAndGivesEverythingBack() {
    RmmTrackingResourceAdaptor<?> under =
        new RmmTrackingResourceAdaptor<>(new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), MIB, MIB), 256);
    RmmDeviceMemoryResource aligned = own(new RmmAlignedResourceAdaptor<>(under, 4096, 1000));
    try (DeviceMemoryBuffer small = aligned.allocateBuffer(999);
        DeviceMemoryBuffer first = aligned.allocateBuffer(1000);
        DeviceMemoryBuffer second = aligned.allocateBuffer(4097)) {
      assertEquals(List.of(0L, 0L), List.of(first.getAddress() % 4096, second.getAddress() % 4096));
      assertEquals(small.getLength() + 3 * 4096 + 2 * (4096 - 256), under.getTotalBytesAllocated());
    }
    assertThrows(OutOfMemoryError.class, () -> aligned.allocateBuffer(Long.MAX_VALUE));
    under.allocateBuffer(MIB).close();
    assertContains(assertThrows(IllegalArgumentException.class, () -> new RmmAlignedResourceAdaptor<>(under, 3000))
        .getMessage(), "power of two, not 3000");
  }

  @Test
  void trackersListWhatIsOutstanding() {
    var regions = RmmTrackingResourceAdaptor.withRecords(new RmmCudaMemoryResource(), true);
    Rmm.setCurrentDeviceResource(new RmmTrackingResourceAdaptor<>(new RmmPoolMemoryResource<>(regions, MIB, MIB), 256),
        null, false);
    Rmm.alloc(1).close();
    own(Rmm.allocCuda(1, null));
    DeviceMemoryBuffer open = own(Rmm.alloc(77));
    assertEquals("[77 bytes at 0x" + Long.toHexString(open.getAddress()) + "]",
        Rmm.getTracker().getOutstandingAllocations().toString());
    RmmAllocation region = regions.getOutstandingAllocations().get(0);
    assertEquals(MIB, region.getSize());
    assertContains(region.getStack(), "ToolboxResourcesTest.trackersListWhatIsOutstanding");
    assertEquals(List.of(), own(RmmTrackingResourceAdaptor.withRecords(counted(), false)).getOutstandingAllocations());
  }

  @Test
  void aLogIsFlushedOnRequest() throws IOException {
    File file = folder.resolve("log.csv").toFile();
    var log = own(new RmmLoggingResourceAdaptor<>(new RmmCudaMemoryResource(), Rmm.logTo(file), false));
    log.allocateBuffer(1).close();
    assertEquals(1, Files.readAllLines(log.getFile().toPath()).size());
    log.flush();
    assertEquals(3, Files.readAllLines(file.toPath()).size());
  }

  @Test
  void defaultSizesAreHalfOfWhatIsFree() {
    double half = Cuda.memGetInfo().free / 2.0;
    try (var pool = new RmmPoolMemoryResource<>(new RmmCudaMemoryResource())) {
      assertEquals(half, pool.getCurrentSize(), 256 * MIB);
      assertEquals(Cuda.memGetInfo().total, pool.getMaxSize());
      assertEquals(pool.getCurrentSize(), pool.trim(0));
      assertEquals(0, pool.getCurrentSize());
    }
    try (var arena = new RmmArenaMemoryResource<>(new RmmCudaMemoryResource())) {
      assertEquals(half, arena.getSize(), 256 * MIB);
    }
    assertEquals(half, own(new RmmCudaAsyncMemoryResource()).getSize(), 256 * MIB);
  }

  @Test
  void anAsyncPoolIsExportedWhereTheDriverCan() {
    if (!onRealDevice()) {
      assertThrows(CudfException.class, () -> own(RmmCudaAsyncMemoryResource.withIpc(MIB, MIB)).exportFileDescriptor());
      return;
    }
    var pool = own(RmmCudaAsyncMemoryResource.withIpc(MIB, MIB));
    assertTrue(Files.exists(Path.of("/proc/self/fd/" + pool.exportFileDescriptor())));
    assertFalse(Arrays.equals(pool.exportBuffer(own(pool.allocateBuffer(KIB))),
        pool.exportBuffer(own(pool.allocateBuffer(KIB)))));
    assertThrows(CudfException.class, () -> own(new RmmCudaAsyncMemoryResource(MIB, MIB)).exportFileDescriptor());
  }
}
