package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Comparator;
import java.util.Deque;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Reuse of memory while the stream that freed it is really busy. */
class StreamOrderingTest extends DeviceTest {
  private static final int STALE = 0xaa;
  private static final int FRESH = 0xcc;

  private Cuda.Stream stream() {
    return own(new Cuda.Stream(true));
  }

  /** Allocates and queues a write that cannot run until the gate opens. */
  private static DeviceMemoryBuffer withHeldWrite(long size, Cuda.Stream stream, Gate gate) {
    DeviceMemoryBuffer buffer = Rmm.alloc(size, stream);
    gate.hold(stream);
    fill(buffer, STALE, stream);
    return buffer;
  }

  private void assertNextUserSurvives(long size, Cuda.Stream stream, Gate gate) throws InterruptedException {
    DeviceMemoryBuffer reused = own(Rmm.alloc(size, stream));
    fill(reused, FRESH, stream);
    gate.openLate();
    assertFilled(reused, FRESH, stream);
  }

  @ParameterizedTest
  @CsvSource({"1, 4096", "1, 16777216", "4, 16777216", "3, 16777216", "8, 16777216"})
  void aFailedRequestDoesNotLaunderABusyBlock(int mode, long size) throws InterruptedException {
    Rmm.initialize(mode, null, size);
    Gate gate = own(new Gate());
    withHeldWrite(size, stream(), gate).close();
    assertOutOfMemory(size + 1, stream());
    assertNextUserSurvives(size, stream(), gate);
  }

  @Test
  void aRequestThatFailsAfterADrainDoesNotEither() throws InterruptedException {
    setProperty("ai.rapids.cudf.pool.remap", "false");
    Rmm.initialize(POOL, null, 3 * KIB);
    Cuda.Stream first = stream();
    List<DeviceMemoryBuffer> thirds = allocateMany(3, KIB, first);
    thirds.sort(Comparator.comparingLong(MemoryBuffer::getAddress));
    own(thirds.remove(1));
    Gate gate = own(new Gate());
    gate.hold(first);
    thirds.forEach(third -> fill(third, STALE, first));
    thirds.forEach(DeviceMemoryBuffer::close);
    assertContains(assertOutOfMemory(2 * KIB, stream()).getMessage(), "fragmented");
    assertNextUserSurvives(KIB, stream(), gate);
  }

  @ParameterizedTest
  @CsvSource({"1, true", "1, false", "8, true", "8, false"})
  void aReusedHandleIsAnotherStream(int mode, boolean bufferClosesFirst) throws InterruptedException {
    Rmm.initialize(mode, null, 16 * MIB);
    Gate gate = own(new Gate());
    Cuda.Stream doomed = new Cuda.Stream(true);
    DeviceMemoryBuffer buffer = withHeldWrite(16 * MIB, doomed, gate);
    if (bufferClosesFirst) {
      buffer.close();
    }
    doomed.close();
    Cuda.Stream successor = stream();
    if (!bufferClosesFirst) {
      buffer.close();
    }
    assertNextUserSurvives(16 * MIB, successor, gate);
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ASYNC})
  void aWrappedStreamMayBeDestroyedBeforeItsBuffer(int mode) throws InterruptedException {
    Rmm.initialize(mode, null, 16 * MIB);
    Gate gate = own(new Gate());
    Cuda.Stream owner = new Cuda.Stream(true);
    Cuda.Stream wrapper = Cuda.Stream.wrap(owner.getStream());
    DeviceMemoryBuffer buffer = withHeldWrite(16 * MIB, wrapper, gate);
    wrapper.close();
    owner.close();
    buffer.close();
    assertNextUserSurvives(16 * MIB, stream(), gate);
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ASYNC})
  void eachThreadsOwnStreamIsAnotherStream(int mode) throws Exception {
    Rmm.initialize(mode, null, 16 * MIB);
    Gate gate = own(new Gate());
    Cuda.Stream own = Cuda.Stream.wrap(2);
    inThreads(1, index -> withHeldWrite(16 * MIB, own, gate).close());
    inThreads(1, index -> assertNextUserSurvives(16 * MIB, own, gate));
  }

  @ParameterizedTest
  @CsvSource({"1, false", "1, true", "8, false"})
  void aLeakedBufferWaitsForItsOwnersWork(int mode, boolean throughSlice) throws Exception {
    Rmm.initialize(mode, null, 16 * MIB);
    Gate gate = own(new Gate());
    inThreads(1, index -> {
      DeviceMemoryBuffer leaked = withHeldWrite(16 * MIB, Cuda.Stream.wrap(2), gate);
      leaked.noWarnLeakExpected();
      if (throughSlice) {
        leaked.slice(0, 1).noWarnLeakExpected();
        leaked.close();
      }
    });
    collectUntil(() -> MemoryCleaner.shutdownBlockers().isEmpty());
    assertNextUserSurvives(16 * MIB, stream(), gate);
  }

  @Test
  void asyncMemoryFreedOnABusyStreamServesAnother() {
    Rmm.initialize(ASYNC, null, 1024 * MIB);
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler);
    Cuda.Stream busy = stream();
    DeviceMemoryBuffer first = Rmm.alloc(700 * MIB, busy);
    own(new Gate()).hold(busy);
    first.close();
    Rmm.alloc(700 * MIB, stream()).close();
    assertEquals(List.of(), handler.calls);
  }

  @Test
  void aBusyStreamReusesItsOwnMemoryWithoutAWait() {
    Rmm.initialize(POOL, null, 64 * MIB);
    Cuda.Stream busy = stream();
    own(new Gate()).hold(busy);
    for (int round = 0; round < 20; round++) {
      allocateMany(1 << round % 4, 64 * MIB >> round % 4, busy).forEach(DeviceMemoryBuffer::close);
    }
    assertEquals(0, Rmm.getPoolSnapshot().getCrossStreamWaits());
  }

  @ParameterizedTest
  @ValueSource(strings = {"open", "closed", "per-thread"})
  void aStalledStreamDoesNotHoldUpWhatAFinishedTaskHasFreed(String kind) throws Exception {
    Rmm.initialize(POOL, null, 256 * MIB);
    Cuda.Stream finished = kind.equals("per-thread") ? Cuda.Stream.wrap(2) : stream();
    List<DeviceMemoryBuffer> buffers = allocateMany(6000, 32 * KIB, finished);
    Collections.shuffle(buffers, new Random(1));
    Cuda.Stream next = stream();
    own(new Gate()).hold(stream());
    if (kind.equals("closed")) {
      finished.close();
    }
    buffers.forEach(DeviceMemoryBuffer::close);
    DeviceMemoryBuffer half = own(Rmm.alloc(128 * MIB, next));
    fill(half, FRESH, next);
    next.sync();
    assertEquals(0, Rmm.getPoolSnapshot().getCrossStreamWaits());
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aStalledStreamHoldsUpNobodyWhileThePoolIsHalfEmpty(boolean growable) throws Exception {
    Rmm.setCurrentDeviceResource(
        new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), growable ? 0 : GIB, GIB), null, false);
    Cuda.Stream stalled = stream();
    List<Cuda.Stream> others = List.of(stream(), stream(), stream(), stream());
    own(new Gate()).hold(stalled);
    allocateMany(100, MIB + 256, stalled).forEach(DeviceMemoryBuffer::close);
    inThreads(others.size(), index -> {
      Random random = new Random(index);
      Deque<DeviceMemoryBuffer> live = new ArrayDeque<>();
      for (int step = 0; step < 3000; step++) {
        live.add(Rmm.alloc(256L << random.nextInt(17), others.get(index)));
        Cuda.asyncMemset(live.getLast().getAddress(), (byte) 1, 256, others.get(index));
        while (live.stream().mapToLong(MemoryBuffer::getLength).sum() > 80 * MIB) {
          live.remove().close();
        }
        if (step % 16 == 0) {
          others.get(index).sync();
        }
      }
      others.get(index).sync();
      live.forEach(DeviceMemoryBuffer::close);
    });
    assertEquals(0, Rmm.getPoolSnapshot().getCrossStreamWaits(), Rmm.getPoolSnapshot().toString());
  }
}
