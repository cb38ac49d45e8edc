package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static rmmrs.spill.SpillableBuffer.Location.DEVICE;
import static rmmrs.spill.SpillableBuffer.Location.DISK;
import static rmmrs.spill.SpillableBuffer.Location.HOST;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Gate;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmException;
import java.lang.management.ManagementFactory;
import java.lang.ref.WeakReference;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CancellationException;
import java.util.concurrent.FutureTask;
import java.util.function.LongSupplier;
import java.util.stream.Stream;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SpillStoreTest extends SpillingTest {
  private static List<SpillableBuffer.Location> locations(SpillableBuffer... buffers) {
    return Stream.of(buffers).map(SpillableBuffer::getLocation).toList();
  }

  @Test
  void theLeastRecentlyUsedGoesToTheHostAndFromThereToDisk() throws Exception {
    install(3 * MIB, options(MIB));
    SpillableBuffer a = stamped(MIB, 1, null);
    SpillableBuffer b = stamped(MIB, 2, null);
    SpillableBuffer c = stamped(MIB, 3, null);
    a.pin().close();
    SpillableBuffer d = stamped(MIB, 4, null);
    assertEquals(List.of(DEVICE, HOST, DEVICE, DEVICE), locations(a, b, c, d));
    Rmm.alloc(MIB).close();
    assertEquals(List.of(DEVICE, DISK, HOST, DEVICE), locations(a, b, c, d));
    assertEquals(List.of(2 * MIB, MIB, MIB, 2L),
        List.of(gauge("spillableBytes"), gauge("spillHostBytes"), gauge("spillDiskBytes"), gauge("spills")));
    int value = 1;
    for (SpillableBuffer buffer : List.of(a, b, c, d)) {
      assertStamp(buffer, value++, null);
    }
    List.of(a, b, c, d).forEach(SpillableBuffer::close);
    assertNothingIsLeft();
  }

  @ParameterizedTest
  @CsvSource({"0, 1", "0, 9437201", "16777216, 9437201", "0, 0"})
  void everyByteComesBack(long hostLimit, int size) throws Exception {
    install(16 * MIB, options(hostLimit));
    byte[] data = new byte[size];
    new Random(size).nextBytes(data);
    try (SpillableBuffer buffer = store.allocate(size, null); HostMemoryBuffer host = HostMemoryBuffer.allocate(size)) {
      host.setBytes(0, data, 0, size);
      try (DeviceMemoryBuffer pinned = buffer.pin()) {
        pinned.copyFromHostBuffer(host);
      }
      assertEquals(size, store.spill(Long.MAX_VALUE));
      assertEquals(0, Rmm.getTotalBytesAllocated());
      try (DeviceMemoryBuffer pinned = buffer.pin()) {
        assertArrayEquals(data, read(pinned, null));
      }
    }
    assertNothingIsLeft();
  }

  @Test
  void pinnedMemoryIsUsedWhileItLastsAndThenPageable() {
    install(4 * MIB, options(2 * MIB));
    PinnedMemoryPool.initialize(MIB);
    SpillableBuffer first = stamped(MIB, 1, null);
    SpillableBuffer second = stamped(MIB, 2, null);
    store.spill(2 * MIB);
    assertEquals(List.of(HOST, HOST), locations(first, second));
    assertNull(PinnedMemoryPool.tryAllocate(1));
    assertStamp(first, 1, null);
    assertStamp(second, 2, null);
    assertEquals(MIB, own(PinnedMemoryPool.tryAllocate(MIB)).getLength());
  }

  @Test
  void aPinOrASliceOfItKeepsTheBufferInPlaceEvenWhenClosed() throws Exception {
    install(2 * MIB, options(8 * MIB));
    SpillableBuffer buffer = stamped(2 * MIB, 7, null);
    DeviceMemoryBuffer pinned = buffer.pin();
    pinned.setEventHandler(left -> { });
    DeviceMemoryBuffer slice = pinned.slice(5, 100);
    pinned.close();
    assertContains(assertOutOfMemory(1, null).getMessage(), "full");
    buffer.close();
    buffer.close();
    assertFilled(slice, 7, null);
    assertThrows(IllegalStateException.class, buffer::pin);
    slice.close();
    assertNothingIsLeft();
  }

  @Test
  void aLeakedPinEndsWhenItIsCollected() throws Exception {
    install(MIB, options(MIB));
    SpillableBuffer buffer = stamped(MIB, 7, null);
    buffer.pin();
    collectUntil(() -> store.spill(1) > 0);
    assertStamp(buffer, 7, null);
  }

  @Test
  void withoutADiskOnlyWhatFitsTheHostIsSpilled() {
    install(3 * MIB, options(MIB).withDirectories());
    SpillableBuffer large = stamped(2 * MIB, 1, null);
    SpillableBuffer small = stamped(MIB, 2, null);
    own(Rmm.alloc(MIB));
    assertOutOfMemory(1, null);
    assertEquals(List.of(DEVICE, HOST), locations(large, small));
  }

  @Test
  void aRequestLargerThanThePoolSpillsNothing() {
    install(MIB, options(MIB));
    SpillableBuffer buffer = stamped(MIB, 1, null);
    assertOutOfMemory(MIB + 1, null);
    assertEquals(DEVICE, buffer.getLocation());
  }

  @Test
  void aSpillWaitsForWritesThatAreStillQueued() throws Exception {
    install(MIB, options(MIB));
    Cuda.Stream writer = own(new Cuda.Stream(true));
    SpillableBuffer buffer = stamped(MIB, 1, null);
    try (Gate gate = new Gate()) {
      gate.hold(writer);
      try (DeviceMemoryBuffer pinned = buffer.pin(writer)) {
        fill(pinned, 2, writer);
      }
      FutureTask<Long> spilled = inBackground(() -> store.spill(1));
      gate.openLate();
      assertEquals(MIB, spilled.get());
    }
    assertStamp(buffer, 2, null);
  }

  @Test
  void aPinIsOrderedAfterAllThatWereClosedBeforeIt() throws Exception {
    install(2 * MIB, options(MIB));
    Cuda.Stream slow = own(new Cuda.Stream(true));
    Cuda.Stream quick = own(new Cuda.Stream(true));
    Cuda.Stream reader = own(new Cuda.Stream(true));
    SpillableBuffer buffer = stamped(MIB, 1, quick);
    DeviceMemoryBuffer copy = own(Rmm.alloc(MIB, reader));
    try (Gate gate = new Gate()) {
      gate.hold(slow);
      DeviceMemoryBuffer overlapping = buffer.pin(quick);
      try (DeviceMemoryBuffer pinned = buffer.pin(slow)) {
        fill(pinned, 2, slow);
      }
      overlapping.close();
      try (DeviceMemoryBuffer pinned = buffer.pin(reader)) {
        copy.copyFromDeviceBufferAsync(0, pinned, 0, MIB, reader);
      }
      gate.openLate();
    }
    assertFilled(copy, 2, reader);
  }

  @ParameterizedTest
  @CsvSource({"true", "false"})
  void theMemoryOfAClosedBufferIsReusedOnlyAfterItsLastUse(boolean madeOnDefaultStream) {
    install(MIB, options(MIB));
    Cuda.Stream home = madeOnDefaultStream ? Cuda.DEFAULT_STREAM : own(new Cuda.Stream(true));
    Cuda.Stream other = own(new Cuda.Stream(true));
    SpillableBuffer buffer = stamped(MIB, 1, home);
    DeviceMemoryBuffer successor;
    try (Gate gate = new Gate()) {
      gate.hold(other);
      try (DeviceMemoryBuffer pinned = buffer.pin(other)) {
        fill(pinned, 2, other);
      }
      gate.openSoon();
      buffer.close();
      successor = own(Rmm.alloc(MIB, home));
      fill(successor, 3, home);
      home.sync();
    }
    assertFilled(successor, 3, home);
  }

  @Test
  void aBufferComesBackOnlyAfterEarlierWorkOnItsNewBlock() {
    install(MIB, options(MIB));
    Cuda.Stream stream = own(new Cuda.Stream(true));
    SpillableBuffer buffer = stamped(MIB, 1, stream);
    try (Gate gate = new Gate()) {
      try (DeviceMemoryBuffer predecessor = Rmm.alloc(MIB, stream)) {
        gate.hold(stream);
        fill(predecessor, 2, stream);
      }
      gate.openSoon();
      assertStamp(buffer, 1, stream);
    }
  }

  @ParameterizedTest
  @CsvSource({"true", "false"})
  void aPinMayBeClosedOutOfReachOfItsStream(boolean onAnotherThread) throws Exception {
    install(MIB, options(MIB));
    Cuda.Stream stream = onAnotherThread ? Cuda.Stream.wrap(2) : new Cuda.Stream(true);
    SpillableBuffer buffer = stamped(MIB, 1, null);
    try (Gate gate = new Gate()) {
      DeviceMemoryBuffer pinned = buffer.pin(stream);
      gate.hold(stream);
      fill(pinned, 2, stream);
      stream.close();
      gate.openSoon();
      if (onAnotherThread) {
        inThreads(1, unused -> pinned.close());
      } else {
        pinned.close();
      }
      store.spill(1);
    }
    assertStamp(buffer, 2, null);
  }

  @Test
  void aStalledSpillHoldsUpNoOtherAndEndsOnAnInterruptOrTheLimit() throws Exception {
    install(4 * MIB, options(4 * MIB).withWaitLimit(Duration.ofSeconds(1)));
    Cuda.Stream stalled = own(new Cuda.Stream(true));
    Cuda.Stream free = own(new Cuda.Stream(true));
    SpillableBuffer stuck;
    try (Gate gate = new Gate()) {
      gate.hold(stalled);
      stuck = stamped(MIB, 1, stalled);
      Thread.currentThread().interrupt();
      assertThrows(CancellationException.class, () -> store.spill(1));
      assertTrue(Thread.interrupted());
      FutureTask<SpillException> slow = inBackground(() -> assertThrows(SpillException.class, () -> store.spill(1)));
      await(() -> gauge("spillableBytes") == 0);
      SpillableBuffer other = stamped(MIB, 2, free);
      assertEquals(MIB, store.spill(1));
      assertEquals(HOST, other.getLocation());
      assertContains(slow.get().getMessage(), "1000 ms", "queued");
    }
    assertStamp(stuck, 1, null);
  }

  @Test
  void threadsShareBuffersWhileOthersSpillThem() throws Exception {
    install(MIB, options(256 * KIB));
    List<SpillableBuffer> shared = new ArrayList<>();
    for (int i = 0; i < 64; i++) {
      shared.add(stamped(32 * KIB, i, null));
    }
    inThreads(8, index -> {
      Random random = new Random(index);
      try (Cuda.Stream own = new Cuda.Stream(true)) {
        for (int i = 0; i < 300; i++) {
          int which = random.nextInt(random.nextBoolean() ? 4 : shared.size());
          assertStamp(shared.get(which), which, index % 2 == 0 ? own : Cuda.Stream.wrap(2));
          assertTrue(gauge("spillHostBytes") <= 256 * KIB);
        }
      }
    });
    assertTrue(gauge("spilledToDiskBytes") > 0 && gauge("restoredBytes") > 0);
    shared.forEach(SpillableBuffer::close);
    assertNothingIsLeft();
  }

  @Test
  void misuseIsNamedAndLosesNothing() throws Exception {
    assertThrows(RmmException.class, () -> SpillStore.install(options(0)));
    assertEquals(0, folder.toFile().list().length);
    assertContains(assertThrows(IllegalStateException.class, SpillStore::current).getMessage(), "install");
    assertThrows(IllegalArgumentException.class, () -> options(-1));
    assertThrows(IllegalArgumentException.class, () -> new SpillOptions().withWaitLimit(Duration.ZERO));
    install(MIB, options(0));
    assertThrows(IllegalStateException.class, () -> SpillStore.install(options(0)));
    assertThrows(IllegalArgumentException.class, () -> store.spill(-1));
    DeviceMemoryBuffer sliced = own(Rmm.alloc(100));
    DeviceMemoryBuffer slice = sliced.slice(0, 1);
    assertContains(assertThrows(IllegalArgumentException.class, () -> store.adopt(sliced, null)).getMessage(), "has 2");
    slice.close();
    Cuda.Stream closed = new Cuda.Stream(true);
    closed.close();
    assertThrows(IllegalStateException.class, () -> store.adopt(sliced, closed));
    DeviceMemoryBuffer given = Rmm.alloc(100);
    SpillableBuffer buffer = store.adopt(given, null);
    assertThrows(IllegalArgumentException.class, () -> store.adopt(given, null));
    given.close();
    assertThrows(IllegalStateException.class, () -> buffer.pin(closed));
    assertEquals(100, store.spill(1));
    store.close();
    assertContains(assertThrows(IllegalStateException.class, buffer::pin).getMessage(), "store");
    assertThrows(IllegalStateException.class, () -> store.adopt(sliced, null));
    assertEquals(100, Rmm.getTotalBytesAllocated());
    assertEquals(0, folder.toFile().list().length);
    own(SpillStore.install(options(0)));
  }

  @Test
  void theGaugesAreAJmxBean() throws Exception {
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    ObjectName name = new ObjectName("rmmrs:type=Memory");
    assertTrue(MemoryGauges.registerBean());
    own(MemoryGauges::unregisterBean);
    assertFalse(MemoryGauges.registerBean());
    assertEquals(MemoryGauges.all().size(), server.getMBeanInfo(name).getAttributes().length);
    for (String gauge : MemoryGauges.all().keySet()) {
      // The pinned figures are the process's, and other tests have left their marks there.
      assertTrue(gauge.startsWith("pinned") || server.getAttribute(name, gauge).equals(0L), gauge);
    }
    install(MIB, options(MIB));
    stamped(1000, 1, null);
    stamped(300, 1, null);
    store.spill(1);
    String[] wanted = {"poolSizeBytes", "poolAllocatedBytes", "poolPeakBytes", "spillHostBytes"};
    assertEquals(List.of(MIB, 300L, 1300L, 1000L),
        server.getAttributes(name, wanted).asList().stream().map(found -> found.getValue()).toList());
  }

  @Test
  void aSliceOrAPinIsNotAdoptedAndStaysTheCallers() {
    install(MIB, options(GIB));
    DeviceMemoryBuffer slice = own(own(Rmm.alloc(2000)).slice(0, 1000));
    HostMemoryBuffer hostSlice = own(own(HostMemoryBuffer.allocateRaw(2000)).slice(0, 1000));
    DeviceMemoryBuffer pin = own(stamped(1000, 1, null).pin());
    for (Executable adoption : List.<Executable>of(
        () -> store.adopt(slice, null), () -> store.adoptFromHost(hostSlice), () -> store.adopt(pin, null))) {
      assertContains(assertThrows(IllegalArgumentException.class, adoption).getMessage(), "is a slice");
    }
    assertEquals(List.of(1, 1, 1), List.of(slice.getRefCount(), hostSlice.getRefCount(), pin.getRefCount()));
  }

  @Test
  void gaugesOutliveARegistryThatHoldsThemWeakly() {
    install(MIB, options(GIB));
    Tenant tenant = store.openTenant("tenant", MIB);
    List<WeakReference<LongSupplier>> registry = Stream.of(MemoryGauges.all(), Rmm.getGauges(), tenant.getGauges())
        .flatMap(gauges -> gauges.values().stream()).map(WeakReference::new).toList();
    System.gc();
    assertEquals(0, registry.stream().filter(gauge -> gauge.get() == null).count());
  }
}
