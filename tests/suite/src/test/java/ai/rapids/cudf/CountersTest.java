package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.ReentrantLock;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class CountersTest extends DeviceTest {
  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 256 * MIB);
  }

  @Test
  void totalsAndPeaksUseUnroundedSizes() {
    try (DeviceMemoryBuffer first = Rmm.alloc(10)) {
      Rmm.alloc(1000).close();
      assertEquals(first.getLength(), Rmm.getTotalBytesAllocated());
    }
    assertEquals(0, Rmm.getTotalBytesAllocated());
    assertEquals(1010, Rmm.getMaximumTotalBytesAllocated());
    assertEquals(1010, Rmm.getScopedMaximumBytesAllocated());
  }

  @Test
  void theScopedMaximumFollowsASignedCounter() {
    DeviceMemoryBuffer earlier = Rmm.alloc(1000);
    Rmm.resetScopedMaximumBytesAllocated();
    earlier.close();
    Rmm.alloc(600).close();
    assertEquals(0, Rmm.getScopedMaximumBytesAllocated());
    Rmm.alloc(1300).close();
    assertEquals(300, Rmm.getScopedMaximumBytesAllocated());
    Rmm.resetScopedMaximumBytesAllocated(-50);
    assertEquals(-50, Rmm.getScopedMaximumBytesAllocated());
    Rmm.alloc(70).close();
    assertEquals(20, Rmm.getScopedMaximumBytesAllocated());
    assertEquals(1300, Rmm.getMaximumTotalBytesAllocated());
  }

  /** Threads take turns in a random order, so each keeps its credit while a plain model follows along. */
  @Test
  void manyThreadsMatchASequentialModel() throws Exception {
    List<DeviceMemoryBuffer> live = new ArrayList<>();
    long[] totalPeakScopedAndScopedPeak = new long[4];
    ReentrantLock turn = new ReentrantLock(true);
    inThreads(8, index -> {
      Random random = new Random(index);
      for (int step = 0; step < 4000; step++) {
        turn.lock();
        try {
          modelStep(random, live, totalPeakScopedAndScopedPeak);
        } finally {
          turn.unlock();
        }
      }
    });
    live.forEach(this::own);
    assertEquals(totalPeakScopedAndScopedPeak[0], Rmm.getTotalBytesAllocated());
  }

  private static void modelStep(Random random, List<DeviceMemoryBuffer> live, long[] model) {
    long change;
    if (random.nextInt(60) < live.size()) {
      DeviceMemoryBuffer victim = live.remove(random.nextInt(live.size()));
      victim.close();
      change = -victim.getLength();
    } else {
      change = 1 + random.nextInt(100_000);
      live.add(Rmm.alloc(change));
    }
    model[0] += change;
    model[1] = Math.max(model[1], model[0]);
    model[2] += change;
    model[3] = Math.max(model[3], model[2]);
    assertEquals(model[1], Rmm.getMaximumTotalBytesAllocated());
    assertEquals(model[3], Rmm.getScopedMaximumBytesAllocated());
    if (random.nextInt(1000) == 0) {
      model[2] = random.nextInt(1000) - 500;
      model[3] = model[2];
      Rmm.resetScopedMaximumBytesAllocated(model[2]);
    }
  }

  @Test
  void thePeakIsNeverMoreThanWasLiveAtOnce() throws Exception {
    Semaphore three = new Semaphore(3);
    inThreads(16, index -> {
      for (int step = 0; step < 5000; step++) {
        three.acquire();
        Rmm.alloc(1000).close();
        three.release();
      }
    });
    assertTrue(Rmm.getMaximumTotalBytesAllocated() <= 3000, "peak " + Rmm.getMaximumTotalBytesAllocated());
    assertEquals(0, Rmm.getTotalBytesAllocated());
  }

  @Test
  void aRequestThatTheUpstreamRefusesHoldsNoneOfTheLimit() throws Exception {
    RmmDeviceMemoryResource pool = Rmm.getCurrentDeviceResource();
    Rmm.setCurrentDeviceResource(new RmmLimitingResourceAdaptor<>(pool, GIB, 1), pool, false);
    inThreads(2, index -> {
      for (int step = 0; step < 5000; step++) {
        if (index == 0) {
          assertOutOfMemory(GIB, null);
        } else {
          allocateMany(20, 256, null).forEach(DeviceMemoryBuffer::close);
        }
      }
    });
  }

  @Test
  void aLimitIsExactWhileOversizedRequestsFailBesideIt() throws Exception {
    Rmm.shutdown();
    RmmDeviceMemoryResource pool = new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), 64 * MIB, 64 * MIB);
    Rmm.setCurrentDeviceResource(new RmmLimitingResourceAdaptor<>(pool, 7 * KIB, 256), null, false);
    inThreads(8, index -> {
      for (int step = 0; step < 3000; step++) {
        if (index == 0) {
          assertOutOfMemory(7 * KIB + 1, null);
        } else {
          Rmm.alloc(KIB - index).close();
        }
      }
    });
    own(Rmm.alloc(7 * KIB));
    assertOutOfMemory(1, null);
  }
}
