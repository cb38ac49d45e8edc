package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rmmrs.spill.SpillableBuffer.Location.DEVICE;
import static rmmrs.spill.SpillableBuffer.Location.DISK;
import static rmmrs.spill.SpillableBuffer.Location.HOST;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmCudaMemoryResource;
import ai.rapids.cudf.RmmEventHandler;
import ai.rapids.cudf.RmmLimitingResourceAdaptor;
import ai.rapids.cudf.RmmPoolMemoryResource;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.FutureTask;
import java.util.function.LongSupplier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class VictimsTest extends SpillingTest {
  private static final long POOL_SIZE = 64 * MIB;

  private final Random random = new Random(1);

  /** Fills the pool, and leaves the buffers last used in random order. Some are then closed, and some are plain. */
  private List<SpillableBuffer> fill(LongSupplier sizes, int percentClosed, int percentPlain) {
    List<DeviceMemoryBuffer> all = new ArrayList<>();
    try {
      while (true) {
        all.add(Rmm.alloc(sizes.getAsLong()));
      }
    } catch (OutOfMemoryError full) {
      Collections.shuffle(all, random);
    }
    List<SpillableBuffer> spillables = new ArrayList<>();
    for (DeviceMemoryBuffer buffer : all) {
      int draw = random.nextInt(100);
      if (draw < percentClosed) {
        buffer.close();
      } else if (draw < percentClosed + percentPlain) {
        own(buffer);
      } else {
        spillables.add(store.adopt(buffer, null));
      }
    }
    return spillables;
  }

  private long spilledFor(long request) {
    long before = gauge("spilledBytes");
    own(Rmm.alloc(request));
    return gauge("spilledBytes") - before;
  }

  @ParameterizedTest
  @CsvSource({
    "65536, 65536, 0, 0, true", "1048576, 1048576, 0, 0, true", "3000000, 3000000, 0, 0, true",
    "50000, 50000, 20, 1, true", "1000, 3000000, 0, 0, true", "1000, 3000000, 20, 2, true",
    "65536, 65536, 0, 0, false", "1000, 1000000, 20, 0, false",
  })
  void aRequestSpillsAtMostFourTimesItsSize(long least, long most, int closed, int plain, boolean remaps) {
    if (!remaps) {
      System.setProperty("ai.rapids.cudf.pool.remap", "false");
      own(() -> System.clearProperty("ai.rapids.cudf.pool.remap"));
    }
    install(POOL_SIZE, options(GIB));
    fill(() -> (long) (least * Math.pow((double) most / least, random.nextDouble())), closed, plain);
    long total = 0;
    for (long request : List.of(4 * MIB, MIB, 2 * MIB + 1, 9 * MIB, 4 * MIB + 1)) {
      long spilled = spilledFor(request);
      assertTrue(spilled <= 4 * request, spilled + " bytes for " + request);
      total += spilled;
    }
    assertTrue(total > 0);
  }

  @Test
  void aLargeRequestSpillsAboutWhatThePoolLacks() {
    install(POOL_SIZE, options(GIB));
    DeviceMemoryBuffer most = Rmm.alloc(40 * MIB);
    fill(() -> 64 * KIB, 0, 0);
    most.close();
    long spilled = spilledFor(44 * MIB);
    assertTrue(spilled <= 8 * MIB, spilled + " bytes");
  }

  @Test
  void holesBetweenBuffersCountAsFreed() {
    install(MIB, options(GIB));
    List<SpillableBuffer> buffers = new ArrayList<>();
    for (int i = 0; i < 16; i++) {
      buffers.add(store.allocate(64 * KIB, null));
    }
    for (int i = 0; i < 16; i += 2) {
      buffers.get(i).close();
    }
    assertEquals(64 * KIB, spilledFor(192 * KIB));
  }

  @Test
  void aRequestThatNoSpillingCouldServeSpillsNothing() {
    install(POOL_SIZE, options(GIB));
    fill(() -> 64 * KIB, 10, 50);
    assertOutOfMemory(4 * MIB, null);
    assertOutOfMemory(48 * MIB, null);
    assertEquals(0, gauge("spills"));
  }

  @Test
  void aRequestIsRefusedOnlyIfSpillingEverythingWouldNotHelp() throws Exception {
    int refusals = 0;
    for (int layout = 0; layout < 150; layout++) {
      install(32 * MIB, options(GIB));
      random.setSeed(layout);
      double range = (1 + random.nextInt(4)) * MIB / 20_000.0;
      fill(() -> (long) (20_000 * Math.pow(range, random.nextDouble())), 10, 3 + random.nextInt(30));
      long request = 0;
      try {
        while (true) {
          request = (long) (MIB * (0.3 + 9 * random.nextDouble()));
          own(Rmm.alloc(request));
        }
      } catch (OutOfMemoryError refused) {
        refusals += store.spill(GIB) > 0 ? 1 : 0;
        assertOutOfMemory(request, null);
      }
      shutDown();
    }
    assertTrue(refusals > 100);
  }

  @Test
  void aBufferThatWasPinnedDuringARefusalIsFoundByTheNextRequest() {
    install(POOL_SIZE, options(GIB));
    DeviceMemoryBuffer only = Rmm.alloc(3 * MIB);
    DeviceMemoryBuffer beside = Rmm.alloc(3 * MIB);
    fill(() -> 64 * KIB, 0, 50);
    store.adopt(beside, null);
    DeviceMemoryBuffer pinned = store.adopt(only, null).pin();
    assertOutOfMemory(6 * MIB, null);
    pinned.close();
    assertTrue(spilledFor(6 * MIB) > 0);
  }

  @Test
  void theOnlyWindowIsFoundBehindManyOlderBuffersThatFreeNothing() {
    install(POOL_SIZE, options(GIB));
    DeviceMemoryBuffer young = Rmm.alloc(4 * MIB);
    fill(() -> 64 * KIB, 0, 50);
    SpillableBuffer only = store.adopt(young, null);
    assertTrue(spilledFor(4 * MIB) <= 5 * MIB);
    assertEquals(HOST, only.getLocation());
  }

  @Test
  void aLargeOldBufferStaysUntilSmallOnesHaveGoneBackAndForthAsMuch() {
    install(POOL_SIZE, options(GIB));
    SpillableBuffer large = store.allocate(60 * MIB, null);
    List<SpillableBuffer> small = new ArrayList<>();
    for (int i = 0; i < 5; i++) {
      small.add(store.allocate(MIB, null));
    }
    assertEquals(List.of(DEVICE, MIB), List.of(large.getLocation(), gauge("spilledBytes")));
    for (int round = 0; round < 100; round++) {
      small.forEach(buffer -> buffer.pin().close());
    }
    assertEquals(HOST, large.getLocation());
    assertTrue(gauge("spilledBytes") <= 130 * MIB, gauge("spilledBytes") + " bytes");
  }

  @Test
  void lowerPrioritiesLeaveTheDeviceAndTheHostFirst() {
    install(3 * MIB, options(2 * MIB));
    SpillableBuffer high = stamped(MIB, 1, null).setPriority(Long.MAX_VALUE);
    SpillableBuffer middle = stamped(MIB, 2, null);
    SpillableBuffer low = stamped(MIB, 3, null).setPriority(-5);
    List<SpillableBuffer> all = List.of(high, middle, low);
    own(Rmm.alloc(MIB));
    assertEquals(List.of(DEVICE, DEVICE, HOST), all.stream().map(SpillableBuffer::getLocation).toList());
    own(Rmm.alloc(MIB));
    middle.setPriority(-6);
    own(Rmm.alloc(MIB));
    assertEquals(List.of(HOST, DISK, HOST), all.stream().map(SpillableBuffer::getLocation).toList());
  }

  @Test
  void aHighPriorityLeavesOnlyWhereItIsInTheWay() {
    install(POOL_SIZE, options(GIB));
    List<SpillableBuffer> buffers = fill(() -> 64 * KIB, 0, 0);
    List<SpillableBuffer> precious = buffers.subList(0, 8);
    precious.forEach(buffer -> buffer.setPriority(1));
    spilledFor(16 * MIB);
    precious.forEach(buffer -> assertEquals(DEVICE, buffer.getLocation()));
    spilledFor(48 * MIB);
    precious.forEach(buffer -> assertEquals(HOST, buffer.getLocation()));
  }

  @ParameterizedTest
  @CsvSource({"10", "100000"})
  void buffersOfLowPriorityThatFreeNothingArePassedOverOnceAndFoundAgainWhenTheyDo(int priorities) {
    install(32 * MIB, options(GIB));
    List<SpillableBuffer> low = new ArrayList<>();
    List<DeviceMemoryBuffer> between = new ArrayList<>();
    for (int index = 0; index < 2048; index++) {
      low.add(store.allocate(4 * KIB, null).setPriority(index % priorities));
      between.add(Rmm.alloc(4 * KIB));
    }
    List<SpillableBuffer> high = fill(() -> 256 * KIB, 0, 0);
    high.forEach(buffer -> buffer.setPriority(priorities));
    assertEquals(MIB, spilledFor(MIB));
    long examined = store.budgets.pool.idle.examined;
    for (int request = 0; request < 8; request++) {
      assertEquals(MIB, spilledFor(MIB));
    }
    assertTrue(store.budgets.pool.idle.examined - examined < 100, store.budgets.pool.idle.examined + " buffers");
    between.forEach(DeviceMemoryBuffer::close);
    long before = high.stream().filter(buffer -> buffer.getLocation() == DEVICE).count();
    spilledFor(MIB);
    assertEquals(before, high.stream().filter(buffer -> buffer.getLocation() == DEVICE).count());
    assertTrue(low.stream().anyMatch(buffer -> buffer.getLocation() == HOST));
  }

  @ParameterizedTest
  @CsvSource({"128, 0", "50, 1"})
  void aSmallRequestSpillsAheadOnlyWhileALargeOneTakesTheLastFreeMemory(long poolMebibytes, long spills)
      throws Exception {
    install(poolMebibytes * MIB, options(GIB));
    store.allocate(8 * MIB, null);
    store.allocate(MIB, null);
    store.allocate(MIB, null);
    CountDownLatch inThePool = new CountDownLatch(1);
    CountDownLatch release = new CountDownLatch(1);
    Rmm.setEventHandler(new RmmEventHandler() {
      @Override
      public void onAllocated(long size) {
        if (size > MIB) {
          inThePool.countDown();
          assertDoesNotThrow(() -> release.await());
        }
      }
    }, true);
    FutureTask<DeviceMemoryBuffer> large = inBackground(() -> {
      try (MemoryTask task = store.openTask("large")) {
        return task.retry(() -> Rmm.alloc(36 * MIB));
      }
    });
    inThePool.await();
    own(store.openTask("small"));
    Rmm.alloc(MIB).close();
    release.countDown();
    own(large.get());
    Rmm.alloc(MIB).close();
    assertEquals(spills * MIB, gauge("spilledBytes"));
  }

  @Test
  void aLargeBufferStaysOnTheHostUntilAsMuchHasGoneToDiskInItsPlace() {
    install(MIB, options(64 * KIB));
    SpillableBuffer large = store.allocate(64 * KIB, null);
    store.spill(1);
    for (int small = 0; small <= 16; small++) {
      assertEquals(HOST, large.getLocation());
      store.allocate(4 * KIB, null);
      store.spill(1);
    }
    assertEquals(List.of(DISK, 4 * KIB), List.of(large.getLocation(), gauge("spillHostBytes")));
  }

  @ParameterizedTest
  @CsvSource({"true", "false"})
  void underALimiterAnyBytesWillDo(boolean overOurPool) {
    if (overOurPool) {
      Rmm.setCurrentDeviceResource(new RmmLimitingResourceAdaptor<>(
          new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 2 * POOL_SIZE, 2 * POOL_SIZE), POOL_SIZE, 256),
          null, false);
    } else {
      Rmm.initialize(ASYNC, null, POOL_SIZE);
    }
    store = own(SpillStore.install(options(GIB)));
    fill(() -> 256 * KIB, 0, 50);
    assertEquals(5 * MIB, spilledFor(4 * MIB), MIB);
  }
}
