package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.File;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.ConcurrentHashMap;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** What every resource and adaptor must do, alone and stacked. */
class ConformanceTest extends DeviceTest {
  private static final long SIZE = 16 * MIB;

  private static RmmDeviceMemoryResource pool() {
    return new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), SIZE, 8 * SIZE);
  }

  static RmmDeviceMemoryResource callbacksOver(RmmDeviceMemoryResource base) {
    Map<Long, DeviceMemoryBuffer> live = new ConcurrentHashMap<>();
    return new RmmCallbackMemoryResource((size, stream) -> {
      DeviceMemoryBuffer buffer = base.allocateBuffer(size, stream);
      live.put(buffer.getAddress(), buffer);
      return buffer.getAddress();
    }, (address, size, stream) -> live.remove(address).close());
  }

  private RmmDeviceMemoryResource layer(String name, RmmDeviceMemoryResource under) {
    return switch (name) {
      case "cuda" -> new RmmCudaMemoryResource();
      case "managed" -> new RmmManagedMemoryResource();
      case "async" -> new RmmCudaAsyncMemoryResource(SIZE, SIZE);
      case "system" -> new RmmSystemMemoryResource();
      case "headroom" -> new RmmSamHeadroomMemoryResource(GIB);
      case "callback" -> callbacksOver(own(pool()));
      case "pool" -> new RmmPoolMemoryResource<>(under, 0, 8 * SIZE);
      case "arena" -> new RmmArenaMemoryResource<>(under, 4 * SIZE, false);
      case "fixed" -> new RmmFixedSizeMemoryResource<>(under, 3 * MIB, 2);
      case "binning" -> new RmmBinningMemoryResource<>(under, 8, 20);
      case "limit" -> new RmmLimitingResourceAdaptor<>(under, GIB, 256);
      case "log" -> new RmmLoggingResourceAdaptor<>(under, Rmm.logTo(new File("/dev/null")), false);
      case "track" -> RmmTrackingResourceAdaptor.withRecords(under, true);
      case "statistics" -> new RmmStatisticsResourceAdaptor<>(under);
      case "failure" -> new RmmFailureCallbackResourceAdaptor<>(under, (size, retries) -> false);
      case "prefetch" -> new RmmPrefetchResourceAdaptor<>(under);
      case "aligned" -> new RmmAlignedResourceAdaptor<>(under, 4096, 1000);
      case "overflow" -> new RmmOverflowResourceAdaptor<>(under, GIB);
      case "tiny" -> new RmmPoolMemoryResource<>(under, 0, 256);
      default -> throw new IllegalArgumentException(name);
    };
  }

  /** Each chain is named from the bottom up. */
  @ParameterizedTest
  @ValueSource(strings = {
    "cuda", "managed", "async", "system", "headroom", "callback", "cuda pool", "cuda arena", "cuda fixed",
    "cuda binning", "cuda limit", "cuda log", "cuda track", "cuda statistics", "cuda failure", "cuda prefetch",
    "managed pool prefetch", "managed prefetch pool", "async binning", "callback pool", "system pool", "async fixed",
    "cuda pool binning limit log track statistics failure prefetch",
    "cuda prefetch failure statistics track log limit binning pool", "cuda pool arena fixed", "cuda pool aligned",
    "async aligned pool", "cuda pool overflow", "cuda tiny overflow", "cuda tiny overflow log track failure",
  })
  void conforms(String layers) throws Exception {
    if (layers.matches("(system|headroom).*") && !onHost()) {
      try {
        layer(layers.split(" ")[0], null).close();
      } catch (CudfException unsupported) {
        assertContains(unsupported.getMessage(), "does not support system memory");
        return;
      }
    }
    RmmDeviceMemoryResource chain = null;
    for (String name : layers.split(" ")) {
      chain = layer(name, chain);
    }
    RmmDeviceMemoryResource resource = own(chain);
    assertEquals(Cuda.getDevice(), resource.getResourceDevice());
    assertEquals(layers.matches(".*(async|callback|pool|arena|fixed|binning|overflow).*"), resource.isStreamOrdered());
    assertTrue(resource.canFreeMemoryOf(resource));
    assertEquals(layers.equals("cuda"), resource.canFreeMemoryOf(own(new RmmCudaMemoryResource())));
    assertEquals(0, own(resource.allocateBuffer(0)).getAddress());
    assertThrows(IllegalArgumentException.class, () -> resource.allocateBuffer(-1));
    Class<? extends Throwable> tooLarge = layers.endsWith("fixed")
        ? IllegalArgumentException.class : OutOfMemoryError.class;
    assertThrows(tooLarge, () -> resource.allocateBuffer(1L << 60));
    inThreads(3, index -> holdsData(resource, index));
    if (resource.isStreamOrdered()) {
      ordersReuse(resource);
    }
    try (DeviceMemoryBuffer survivor = resource.allocateBuffer(KIB)) {
      resource.close();
      assertThrows(RmmException.class, () -> resource.allocateBuffer(1));
      fill(survivor, 9, null);
      assertFilled(survivor, 9, null);
    }
    assertFalse(Rmm.isInitialized());
  }

  private static void holdsData(RmmDeviceMemoryResource resource, int seed) {
    Random random = new Random(seed);
    Deque<DeviceMemoryBuffer> live = new ArrayDeque<>();
    try (Cuda.Stream stream = new Cuda.Stream(true)) {
      for (int step = 0; step < 30 || !live.isEmpty(); step++) {
        if (step < 30) {
          live.add(resource.allocateBuffer((long) Math.pow(3 * MIB, random.nextDouble()), stream));
          assertEquals(0, live.getLast().getAddress() % 256);
          fill(live.getLast(), (int) live.getLast().getLength(), stream);
        }
        if (step >= 3) {
          try (DeviceMemoryBuffer oldest = live.remove()) {
            assertFilled(oldest, (int) oldest.getLength(), stream);
          }
        }
      }
    }
  }

  /** The gate opens by itself here, since some chains may rightly wait for the held stream while they grow. */
  private void ordersReuse(RmmDeviceMemoryResource resource) throws Exception {
    Cuda.Stream busy = own(new Cuda.Stream(true));
    Cuda.Stream other = own(new Cuda.Stream(true));
    List<DeviceMemoryBuffer> buffers = new ArrayList<>();
    for (int i = 0; i < 16; i++) {
      buffers.add(resource.allocateBuffer(MIB, busy));
    }
    try (Gate gate = new Gate()) {
      gate.hold(busy);
      gate.openSoon();
      buffers.forEach(buffer -> fill(buffer, 1, busy));
      buffers.forEach(DeviceMemoryBuffer::close);
      buffers.replaceAll(unused -> resource.allocateBuffer(MIB, other));
      buffers.forEach(buffer -> fill(buffer, 2, other));
      gate.openLate();
    }
    buffers.forEach(buffer -> assertFilled(buffer, 2, other));
    buffers.forEach(DeviceMemoryBuffer::close);
  }
}
