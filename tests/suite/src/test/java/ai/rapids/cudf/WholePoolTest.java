package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeFalse;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Free memory is usable wherever it lies, and failures explain themselves. */
class WholePoolTest extends DeviceTest {
  @TempDir Path folder;

  /** Fills the pool, and returns the buffers in the order of their addresses. */
  private static List<DeviceMemoryBuffer> fillPool(long size, Cuda.Stream stream) {
    List<DeviceMemoryBuffer> buffers = allocateMany((int) (Rmm.getPoolSize() / size), size, stream);
    buffers.sort(Comparator.comparingLong(MemoryBuffer::getAddress));
    return buffers;
  }

  private void freeEverySecond(List<DeviceMemoryBuffer> buffers) {
    for (int i = 0; i < buffers.size(); i += 2) {
      buffers.get(i).close();
      own(buffers.get(i + 1));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ARENA})
  void holesAreJoinedWhileBusyStreamsUseTheSurvivors(int mode) throws InterruptedException {
    Rmm.initialize(mode, null, 512 * MIB);
    Cuda.Stream busy = own(new Cuda.Stream(true));
    Cuda.Stream asking = own(new Cuda.Stream(true));
    List<DeviceMemoryBuffer> buffers = fillPool(8 * MIB, busy);
    buffers.forEach(buffer -> fill(buffer, buffers.indexOf(buffer), busy));
    Gate gate = own(new Gate());
    gate.hold(busy);
    for (int i = 0; i < buffers.size(); i += 2) {
      DeviceMemoryBuffer survivor = buffers.get(i + 1);
      buffers.get(i).copyFromDeviceBufferAsync(0, survivor, 0, 8 * MIB, busy);
      Cuda.asyncMemset(survivor.getAddress(), (byte) 0, 4 * MIB, busy);
      survivor.copyFromDeviceBufferAsync(0, buffers.get(i), 0, 4 * MIB, busy);
    }
    freeEverySecond(buffers);

    DeviceMemoryBuffer joined = own(Rmm.alloc(250 * MIB, asking));
    fill(joined, 0xcc, asking);
    gate.openLate();
    for (long offset = 0; offset < 250 * MIB; offset += 25 * MIB) {
      assertFilled(own(joined.slice(offset, 25 * MIB)), 0xcc, asking);
    }
    for (int i = 1; i < buffers.size(); i += 2) {
      assertFilled(buffers.get(i), i, busy);
    }
    RmmPoolSnapshot snapshot = Rmm.getPoolSnapshot();
    assertEquals(1, snapshot.getRemaps());
    assertTrue(snapshot.getRemapNanos() > 0 && snapshot.getRemappedBytes() >= 240 * MIB, snapshot.toString());
    assertEquals(List.of(512 * MIB, 506 * MIB, 6 * MIB),
        List.of(snapshot.getMappedBytes(), snapshot.getLiveBytes(), snapshot.getFreeBytes()));
  }

  @Test
  void aContiguousPoolSaysThatItIsFragmented() {
    setProperty("ai.rapids.cudf.pool.remap", "false");
    Rmm.initialize(POOL, null, 64 * MIB);
    freeEverySecond(fillPool(8 * MIB, null));
    assertContains(assertOutOfMemory(9 * MIB, null).getMessage(), "requested 9437184 bytes (9.0 MiB)", "fragmented",
        "pool size 67108864 bytes", "live 33554432 bytes", "largest free block 8388608 bytes", "device free ");
    String full = assertOutOfMemory(33 * MIB, null).getMessage();
    assertTrue(full.contains("full") && !full.contains("fragmented"), full);
    assertEquals(0, Rmm.getPoolSnapshot().getChunkBytes());
  }

  @Test
  void smallBlocksInEveryChunkAreFragmentationToo() {
    Rmm.initialize(POOL, null, 8 * MIB);
    freeEverySecond(fillPool(512 * KIB, null));
    assertContains(assertOutOfMemory(2 * MIB, null).getMessage(), "fragmented", "largest free block 524288 bytes");
  }

  @ParameterizedTest
  @CsvSource({"1, 256", "1, 1048576", "1, 33554432", "3, 1048576"})
  void aPoolUsedOnTwoStreamsComesTogetherAgain(int mode, long size) {
    Rmm.initialize(mode, null, 64 * MIB);
    Cuda.Stream first = own(new Cuda.Stream(true));
    own(Rmm.alloc(256, first));
    for (Cuda.Stream stream : List.of(first, own(new Cuda.Stream(true)))) {
      allocateMany((int) Math.min(10_000, 60 * MIB / size), size, stream).forEach(DeviceMemoryBuffer::close);
    }
    assertEquals(60 * MIB, own(Rmm.alloc(60 * MIB)).getLength());
  }

  @Test
  void oneThreadClosesWhatManyLiveOnesAllocated() throws Exception {
    Rmm.initialize(POOL, null, 16 * MIB);
    Queue<DeviceMemoryBuffer> buffers = new ConcurrentLinkedQueue<>();
    CyclicBarrier allAllocated = new CyclicBarrier(64, () -> {
      buffers.forEach(DeviceMemoryBuffer::close);
      assertWholePoolIsAllocatable();
    });
    inThreads(64, index -> {
      buffers.addAll(allocateMany(1000, 256, null));
      allAllocated.await();
    });
  }

  @Test
  void theStatesOfEndedThreadsAreReusedBesideManyLivingOnesAndForgottenWithThem() throws Exception {
    Rmm.initialize(POOL, null, 64 * MIB);
    ThreadStates.sweep();
    int before = ThreadStates.all().size();
    ExecutorService workers = Executors.newFixedThreadPool(320);
    List<Thread> living = new ArrayList<>();
    DeviceMemoryBuffer kept = own(workers.submit(() -> Rmm.alloc(1)).get());
    while (living.size() < 319) {
      living.add(workers.submit(() -> {
        Rmm.alloc(1).close();
        return Thread.currentThread();
      }).get());
    }
    for (int request = 0; request < 1000; request++) {
      inThreads(1, unused -> Rmm.alloc(1).close());
    }
    assertTrue(ThreadStates.all().size() <= before + 320 + 16, ThreadStates.all().size() + " states");
    workers.shutdown();
    for (Thread worker : living) {
      worker.join();
    }
    ThreadStates.sweep();
    assertTrue(ThreadStates.all().size() <= before + 20, ThreadStates.all().size() + " states");
    assertTrue(ThreadStates.allCleaners().anyMatch(cleaner -> cleaner == kept.cleaner));
  }

  @Test
  void shortThreadsLeaveBoundedBookkeeping() throws Exception {
    Rmm.initialize(POOL, null, 64 * MIB);
    int statesBefore = ThreadStates.all().size();
    for (int round = 0; round < 2500; round++) {
      inThreads(4, index -> Rmm.alloc(10_000, Cuda.Stream.wrap(2)).close());
    }
    assertTrue(Rmm.getPoolSnapshot().getLanes() < 100, Rmm.getPoolSnapshot().toString());
    assertTrue(NativeCuda.fenceEventCount() < 150);
    assertTrue(ThreadStates.all().size() < statesBefore + 50);
    assertWholePoolIsAllocatable();
  }

  @Test
  void holesCauseNoSlowSteps() {
    Rmm.initialize(POOL, null, 64 * MIB);
    freeEverySecond(allocateMany(2 * 65_536, 256, null));
    allocateMany(20_000, KIB, null).forEach(this::own);
    assertEquals(0, Rmm.getPoolSnapshot().getDrains());
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void trimGivesMemoryBackAndThePoolRegrows(boolean remap) {
    setProperty("ai.rapids.cudf.pool.remap", String.valueOf(remap));
    Rmm.initialize(POOL, null, GIB + 256);
    try (DeviceMemoryBuffer kept = Rmm.alloc(10 * MIB)) {
      fill(kept, 8, null);
      long free = Cuda.memGetInfo().free;
      assertEquals(remap ? GIB + 256 - 100 * MIB : 0, Rmm.trim(100 * MIB));
      assertEquals(remap, Cuda.memGetInfo().free >= free + 900 * MIB);
      assertEquals(remap ? 90 * MIB : 0, Rmm.trim());
      assertFilled(kept, 8, null);
      Rmm.alloc(GIB - 10 * MIB).close();
    }
    Rmm.trim();
    assertEquals(0, Rmm.getPoolSnapshot().getMappedBytes());
    assertWholePoolIsAllocatable();
    assertOutOfMemory(GIB + 257, null);
  }

  @Test
  void theDriversPoolIsTrimmedToo() {
    assumeFalse(onHost());
    Rmm.initialize(ASYNC, null, GIB);
    assumeTrue(System.getenv("STAND_IN_DRIVER") == null);
    assertTrue(Rmm.trim() >= GIB);
    assertWholePoolIsAllocatable();
  }

  @Test
  @Tag("process")
  void anArenaCanLogItsSnapshotOnFailure() throws Exception {
    assertContains(new Jvm(folder).run(WholePoolTest.class, "failInArena").succeeded().err(),
        "requested 2097152 bytes", "live_bytes: 256", "remaps: 0");
  }

  static void failInArena() {
    Rmm.setCurrentDeviceResource(new RmmArenaMemoryResource<>(new RmmCudaMemoryResource(), MIB, true), null, false);
    try (DeviceMemoryBuffer live = Rmm.alloc(1)) {
      assertOutOfMemory(2 * MIB * live.getLength(), null);
    }
  }
}
