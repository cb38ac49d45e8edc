package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Building, swapping and closing resources. */
class ResourcesTest extends DeviceTest {
  private static RmmPoolMemoryResource<RmmCudaMemoryResource> pool(long initial, long maximum) {
    return new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), initial, maximum);
  }

  @Test
  void closeClosesTheWholeChainAndReleaseOnlyTheWrapper() {
    RmmCudaMemoryResource inner = new RmmCudaMemoryResource();
    var limit = new RmmLimitingResourceAdaptor<>(inner, KIB, 256);
    var tracker = new RmmTrackingResourceAdaptor<>(limit, 256);
    assertSame(limit, tracker.getWrapped());
    assertSame(limit, tracker.releaseWrapped());
    assertEquals(0, tracker.getHandle());
    assertNotEquals(0, limit.getHandle());
    limit.close();
    limit.close();
    assertEquals(0, inner.getHandle());
    assertNull(limit.getWrapped());
  }

  @Test
  void aSwapChecksTheExpectedResourceAndAddsATracker() {
    var first = pool(MIB, 2 * MIB);
    assertNull(Rmm.setCurrentDeviceResource(first, null, false));
    assertSame(first, Rmm.getTracker().getWrapped());
    assertEquals(2 * MIB, Rmm.getPoolSize());
    RmmDeviceMemoryResource tracked = Rmm.getCurrentDeviceResource();

    var second = new RmmTrackingResourceAdaptor<>(new RmmCudaMemoryResource(), 256);
    assertThrows(RmmException.class, () -> Rmm.setCurrentDeviceResource(second, null, false));
    assertSame(tracked, own(Rmm.setCurrentDeviceResource(second, tracked, false)));
    assertSame(second, Rmm.getTracker());
    assertSame(second, own(Rmm.setCurrentDeviceResource(null, null, true)));
    assertFalse(Rmm.isInitialized());
  }

  @Test
  void aBufferReturnsToTheResourceAndTrackerThatMadeIt() {
    DeviceMemoryBuffer early = Rmm.alloc(KIB);
    Rmm.initialize(POOL, null, 4 * KIB);
    RmmTrackingResourceAdaptor<?> oldTracker = Rmm.getTracker();
    DeviceMemoryBuffer old = Rmm.alloc(4 * KIB);
    own(Rmm.setCurrentDeviceResource(pool(KIB, KIB), null, true));
    early.close();
    old.close();
    assertEquals(0, oldTracker.getTotalBytesAllocated());
    assertEquals(0, Rmm.getTotalBytesAllocated());
    own(Rmm.alloc(KIB));
    assertOutOfMemory(1, null);
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ASYNC})
  void aClosedPoolLivesUntilItsLastBufferCloses(int mode) {
    long free = Cuda.memGetInfo().free;
    Rmm.initialize(mode, null, GIB);
    try (DeviceMemoryBuffer survivor = Rmm.alloc(4 * MIB)) {
      Rmm.getCurrentDeviceResource().close();
      assertThrows(RmmException.class, () -> Rmm.alloc(1));
      Rmm.setCurrentDeviceResource(null, null, true);
      System.gc();
      fill(survivor, 5, null);
      assertFilled(survivor, 5, null);
    }
    Cuda.deviceSynchronize();
    assertTrue(Cuda.memGetInfo().free > free - GIB / 2);
  }

  @Test
  void closedAndMadeUpHandlesAreRefused() {
    class Forwarding implements RmmDeviceMemoryResource {
      private final long handle;

      Forwarding(long handle) {
        this.handle = handle;
      }

      @Override
      public long getHandle() {
        return handle;
      }

      @Override
      public void close() {}
    }

    Rmm.initialize(POOL, null, MIB);
    RmmDeviceMemoryResource current = Rmm.getCurrentDeviceResource();
    RmmCudaMemoryResource closed = new RmmCudaMemoryResource();
    long staleHandle = closed.getHandle();
    closed.close();
    for (RmmDeviceMemoryResource bad : List.of(closed, new Forwarding(staleHandle), new Forwarding(0xdeadbeefL))) {
      assertThrows(RmmException.class, () -> Rmm.setCurrentDeviceResource(bad, null, true));
      assertThrows(RmmException.class, () -> new RmmPoolMemoryResource<>(bad, KIB, KIB));
      assertSame(current, Rmm.getCurrentDeviceResource());
    }
    Rmm.setCurrentDeviceResource(new Forwarding(own(current).getHandle()), current, false);
    own(Rmm.alloc(MIB));
    assertOutOfMemory(1, null);
  }

  @Test
  void badArgumentsAreNamedAndLeaveTheWrappedResourceOpen() {
    RmmCudaMemoryResource inner = own(new RmmCudaMemoryResource());
    Map<String, Runnable> attempts = Map.of(
        "2048", () -> new RmmPoolMemoryResource<>(inner, 2048, 1024),
        "-3", () -> new RmmArenaMemoryResource<>(inner, -3, false),
        "-4", () -> new RmmLimitingResourceAdaptor<>(inner, -4, 256),
        "not 0", () -> new RmmLimitingResourceAdaptor<>(inner, 4, 0),
        "-6", () -> new RmmCudaAsyncMemoryResource(MIB, -6));
    attempts.forEach((value, attempt) ->
        assertContains(assertThrows(IllegalArgumentException.class, attempt::run).getMessage(), value));
    assertNotEquals(0, inner.getHandle());
  }

  @Test
  void aGrowablePoolReachesItsMaximumInOneRequest() {
    Rmm.setCurrentDeviceResource(pool(256, 1024), null, false);
    own(Rmm.alloc(1024));
    assertOutOfMemory(1, null);
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aGrowablePoolTakesOnlyWhatItNeeds(boolean remap) {
    setProperty("ai.rapids.cudf.pool.remap", String.valueOf(remap));
    Rmm.setCurrentDeviceResource(pool(0, Long.MAX_VALUE), null, false);
    List<DeviceMemoryBuffer> buffers = allocateMany(20, 3 * MIB, null);
    buffers.forEach(buffer -> fill(own(buffer), buffers.indexOf(buffer), null));
    buffers.forEach(buffer -> assertFilled(buffer, buffers.indexOf(buffer), null));
    assertTrue(Rmm.getPoolSnapshot().getMappedBytes() <= 128 * MIB, Rmm.getPoolSnapshot().toString());
    assertContains(assertOutOfMemory(Cuda.memGetInfo().total + 1, null).getMessage(), "could not grow");
  }

  @Test
  void aCallThatNeedsTheWriteLockRefusesAReader() {
    Rmm.initialize(POOL, null, MIB);
    Rmm.readLock.lock();
    try {
      Rmm.alloc(1).close();
      assertThrows(IllegalStateException.class, Rmm::shutdown);
      assertThrows(IllegalStateException.class, Rmm::clearEventHandler);
      assertThrows(IllegalStateException.class, () -> Rmm.setEventHandler(new Recorder()));
      assertThrows(IllegalStateException.class, () -> Rmm.setCurrentDeviceResource(null, null, true));
    } finally {
      Rmm.readLock.unlock();
    }
    assertWholePoolIsAllocatable();
  }

  @Test
  void countersNeverWaitForTheWriteLock() throws Exception {
    Rmm.initialize(POOL, null, MIB);
    own(Rmm.alloc(7));
    Rmm.writeLock.lock();
    try {
      inThreads(1, index -> assertEquals(14, Rmm.getTotalBytesAllocated() + Rmm.getMaximumTotalBytesAllocated()));
    } finally {
      Rmm.writeLock.unlock();
    }
  }
}
