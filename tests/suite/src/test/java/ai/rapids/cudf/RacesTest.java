package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Calls that race. Any outcome that some order of the calls explains is right. */
class RacesTest extends DeviceTest {
  /** Has threads allocate and close until {@code disturbance} has run that often, and counts their successes. */
  private static long allocateDuring(int rounds, boolean mayBeRefused, Task disturbance) throws Exception {
    AtomicBoolean done = new AtomicBoolean();
    AtomicLong attempts = new AtomicLong();
    AtomicLong successes = new AtomicLong();
    inThreads(4, index -> {
      try {
        for (int round = 0; index == 0 && round < rounds && !done.get(); round++) {
          for (long seen = attempts.get(); attempts.get() == seen && !done.get(); ) {
            Thread.yield();
          }
          disturbance.run(round);
        }
        while (index > 0 && !done.get()) {
          attempts.incrementAndGet();
          try (DeviceMemoryBuffer buffer = Rmm.alloc(KIB * index)) {
            Cuda.asyncMemset(buffer.getAddress(), (byte) index, 1);
            successes.incrementAndGet();
          } catch (RmmException refused) {
            assertTrue(mayBeRefused, refused.getMessage());
          }
          Thread.yield();
        }
      } finally {
        done.set(true);
      }
    });
    return successes.get();
  }

  @Test
  void twoThreadsCloseOneBuffer() throws Exception {
    Rmm.initialize(POOL, null, 8 * MIB);
    List<DeviceMemoryBuffer> buffers = allocateMany(20_000, 256, null);
    AtomicInteger refused = new AtomicInteger();
    inThreads(2, index -> {
      for (DeviceMemoryBuffer buffer : buffers) {
        try {
          buffer.close();
        } catch (IllegalStateException second) {
          refused.incrementAndGet();
        }
      }
    });
    assertEquals(buffers.size(), refused.get());
    assertWholePoolIsAllocatable();
  }

  @Test
  void closeRacesWithTheCleaner() throws Exception {
    Rmm.initialize(POOL, null, 8 * MIB);
    for (int round = 0; round < 20; round++) {
      List<DeviceMemoryBuffer> buffers = allocateMany(5000, 256, null);
      buffers.forEach(MemoryBuffer::noWarnLeakExpected);
      inThreads(3, index -> {
        if (index == 0) {
          buffers.forEach(DeviceMemoryBuffer::close);
        } else {
          MemoryCleaner.cleanAllRmmBlockers();
        }
      });
      assertWholePoolIsAllocatable();
    }
  }

  @Test
  void forcedCleaningRacesWithAlloc() throws Exception {
    Rmm.initialize(POOL, null, 8 * MIB);
    CountDownLatch done = new CountDownLatch(1);
    logged(unused -> inThreads(2, index -> {
      while (index == 1 && done.getCount() > 0) {
        MemoryCleaner.cleanAllRmmBlockers();
      }
      try {
        for (int step = 0; index == 0 && step < 300_000; step++) {
          Rmm.alloc(256).close();
        }
      } finally {
        done.countDown();
      }
    }));
    assertWholePoolIsAllocatable();
  }

  @Test
  void handlersComeAndGoWhileThreadsAllocate() throws Exception {
    Rmm.initialize(POOL, null, 8 * MIB);
    assertNotEquals(0, allocateDuring(2000, false, round -> {
      Rmm.setEventHandler(round % 2 == 0 ? new Recorder(new long[] {KIB}, new long[] {KIB}) : null, round % 4 == 0);
      if (round % 500 == 0) {
        System.gc();
      }
    }));
    assertWholePoolIsAllocatable();
  }

  @Test
  void resourcesAreSwappedAndClosedWhileThreadsAllocate() throws Exception {
    int[] modes = {POOL, 0, ARENA, ASYNC};
    Rmm.initialize(POOL, null, 8 * MIB);
    List<RmmTrackingResourceAdaptor<?>> trackers = new ArrayList<>();
    assertNotEquals(0, allocateDuring(200, false, round -> {
      trackers.add(Rmm.getTracker());
      long[] size = {8 * MIB};
      Rmm.setCurrentDeviceResource(ResourceChains.build(modes[round % 4], size, size, 0, null, true), null, true)
          .close();
      if (round % 50 == 0) {
        System.gc();
      }
    }));
    trackers.forEach(tracker -> assertEquals(0, tracker.getTotalBytesAllocated()));
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, ASYNC})
  void shutdownAndInitializeRaceWithAlloc(int mode) throws Exception {
    assertNotEquals(0, allocateDuring(150, true, round -> {
      try {
        if (Rmm.isInitialized()) {
          Rmm.shutdown(0, 0, TimeUnit.SECONDS);
        } else {
          Rmm.initialize(mode, null, 8 * MIB);
        }
      } catch (RmmException blocked) {
        assertContains(blocked.getMessage(), "outstanding allocations");
      }
    }));
    assertEquals(0, Rmm.getTotalBytesAllocated());
  }

  @Test
  void aShortSoakFindsNoMismatch() throws Exception {
    assertFalse(Soak.run(128 * MIB, Duration.ofSeconds(2)).isEmpty());
  }

  @Test
  void trimRacesWithAlloc() throws Exception {
    Rmm.initialize(POOL, null, 32 * MIB);
    assertNotEquals(0, allocateDuring(200, false, round -> Rmm.trim()));
    assertWholePoolIsAllocatable();
  }

  @Test
  void aStreamIsClosedWhileItsBuffersAre() throws Exception {
    Rmm.initialize(POOL, null, 8 * MIB);
    for (int round = 0; round < 200; round++) {
      Cuda.Stream stream = new Cuda.Stream(true);
      List<DeviceMemoryBuffer> buffers = allocateMany(8, MIB, stream);
      inThreads(2, index -> {
        if (index == 0) {
          stream.close();
        } else {
          buffers.forEach(DeviceMemoryBuffer::close);
        }
      });
    }
    assertWholePoolIsAllocatable();
  }
}
