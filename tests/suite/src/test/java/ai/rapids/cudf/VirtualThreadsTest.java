package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertDoesNotThrow;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A virtual thread changes its carrier whenever it waits, and with it all that is kept for an OS thread. */
@Tag("process")
class VirtualThreadsTest extends DeviceTest {
  private static final int THREADS = 12;

  @TempDir Path folder;

  private Jvm jvm() {
    return new Jvm(folder).withVirtualThreads().option("-Djdk.virtualThreadScheduler.parallelism=4");
  }

  static void inVirtualThreads(int count, Task task) throws Exception {
    ExecutorService threads =
        (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
    List<Future<?>> results = new ArrayList<>();
    for (int number = 0; number < count; number++) {
      int index = number;
      results.add(threads.submit(() -> {
        task.run(index);
        return null;
      }));
    }
    for (Future<?> result : results) {
      result.get();
    }
  }

  @Test
  void theDefaultStreamDoesNotFollowTheCarrier() throws Exception {
    jvm().set("per-thread-default-stream", "true").run(getClass(), "readBehindHeldWork").succeeded();
  }

  static void readBehindHeldWork() throws Exception {
    Rmm.initialize(POOL, null, 4 * MIB);
    assertEquals(2, Cuda.DEFAULT_STREAM.getStream());
    CyclicBarrier together = new CyclicBarrier(THREADS);
    for (int round = 1; round <= 3; round++) {
      int value = 20 * round;
      try (Gate gate = new Gate()) {
        inVirtualThreads(THREADS, index -> {
          assertEquals(1, Cuda.DEFAULT_STREAM.getStream());
          try (DeviceMemoryBuffer buffer = Rmm.alloc(64 * KIB); Cuda.Event filled = new Cuda.Event()) {
            gate.hold(Cuda.DEFAULT_STREAM);
            fill(buffer, value + index, null);
            for (int hop = 0; hop < 10; hop++) {
              together.await();
              filled.record();
              assertFalse(filled.hasCompleted());
            }
            together.await();
            gate.openSoon();
            assertFilled(buffer, value + index, null);
          }
        });
      }
    }
    assertWholePoolIsAllocatable();
  }

  @Test
  void theDeviceIsEachThreadsOwn() throws Exception {
    jvm().set("backend", "host").set("host.devices", "3").run(getClass(), "chooseDevices").succeeded();
  }

  static void chooseDevices() throws Exception {
    CyclicBarrier together = new CyclicBarrier(THREADS);
    Rmm.initialize(POOL, null, MIB);
    inVirtualThreads(THREADS, index -> {
      for (int hop = 0; hop < 20; hop++) {
        RmmDevices.callOn(index % 3, () -> assertOn(index % 3, together));
        assertOn(0, together);
      }
    });
    Rmm.reinitialize(new RmmOptions().withPool(true).withInitialPoolSize("1MiB").withDevices(0, 1, 2));
    inVirtualThreads(THREADS, index -> {
      assertEquals(0, Cuda.getDevice());
      Cuda.setDevice(index % 3);
      for (int hop = 0; hop < 20; hop++) {
        try (DeviceMemoryBuffer buffer = Rmm.alloc(KIB * (1 + index % 3))) {
          assertOn(index % 3, together);
          assertEquals(THREADS / 3 * buffer.getLength(), Rmm.getTotalBytesAllocated());
          together.await();
        }
      }
    });
  }

  @Test
  void pinnedPoolsAreMadeOnTheThreadsDevice() throws Exception {
    jvm().set("backend", "host").set("host.devices", "2").run(getClass(), "pinOnTheSecondDevice").succeeded();
  }

  static void pinOnTheSecondDevice() throws Exception {
    inVirtualThreads(1, unused -> {
      Cuda.setDevice(1);
      long pool = Rmm.newPinnedPoolMemoryResource(MIB, MIB);
      assertEquals(1, CudaMemory.describe(Rmm.allocFromPinnedPool(pool, KIB)).getDevice());
      assertEquals(1, CudaMemory.describe(Rmm.allocFromFallbackPinnedPool(KIB)).getDevice());
    });
  }

  private static Void assertOn(int device, CyclicBarrier together) {
    assertDoesNotThrow(() -> together.await());
    try (RmmDeviceMemoryResource resource = new RmmCudaMemoryResource(); DeviceMemoryBuffer buffer = Rmm.alloc(1)) {
      assertEquals(device, Cuda.getDevice());
      assertEquals(device, resource.getResourceDevice());
      assertEquals(device, CudaMemory.describe(buffer.getAddress()).getDevice());
    }
    assertDoesNotThrow(() -> together.await());
    return null;
  }
}
