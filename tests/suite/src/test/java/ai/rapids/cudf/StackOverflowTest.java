package ai.rapids.cudf;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.function.Supplier;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** The stack may end at any call inside an allocation or a close. */
@Tag("process")
class StackOverflowTest extends DeviceTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(strings = {"-Xint", "-XX:TieredStopAtLevel=4"})
  void theCleanerGetsEverythingBack(String compiler) throws Exception {
    new Jvm(folder).option(compiler).option("-Dorg.slf4j.simpleLogger.defaultLogLevel=off")
        .run(getClass(), "overflowEverywhere").succeeded();
  }

  static void overflowEverywhere() throws Exception {
    Rmm.initialize(POOL, null, 64 * MIB);
    PinnedMemoryPool.initialize(16 * MIB);
    long deviceFree = Cuda.memGetInfo().free;
    List<Supplier<MemoryBuffer>> sources = List.of(() -> Rmm.alloc(KIB), () -> PinnedMemoryPool.tryAllocate(KIB),
        () -> Rmm.allocCuda(KIB, null), () -> {
          try (DeviceMemoryBuffer whole = Rmm.alloc(KIB)) {
            return whole.slice(0, 1);
          }
        });
    for (boolean hasHandler : new boolean[] {false, true}) {
      Rmm.setEventHandler(hasHandler ? new RmmEventHandler() { } : null, true);
      for (Supplier<MemoryBuffer> source : sources) {
        // A class that overflows its stack while it is first initialized is lost for good, whatever it does.
        source.get().close();
        inDeepThread(() -> sweep(source));
      }
    }
    HostMemoryBuffer[] pageable = new HostMemoryBuffer[500];
    Arrays.setAll(pageable, unused -> HostMemoryBuffer.allocateRaw(16 * KIB));
    inDeepThread(() -> unpinAtEachDepth(pageable));
    collectUntil(() -> Arrays.stream(pageable).allMatch(buffer -> buffer.getRefCount() == 1));
    CudaMemory.pin(pageable[0].getAddress(), KIB).close();
    int[] next = {0};
    inDeepThread(() -> atEachDepth(() -> CudaMemory.pin(pageable[next[0]++].getAddress(), KIB).close()));
    collectUntil(() -> Arrays.stream(pageable)
        .allMatch(buffer -> CudaMemory.describe(buffer.getAddress()).getKind() == CudaPointerInfo.Kind.UNREGISTERED));
    List.of(pageable).forEach(HostMemoryBuffer::close);
    collectUntil(() -> Rmm.getTotalBytesAllocated() == 0 && MemoryCleaner.shutdownBlockers().isEmpty());
    collectUntil(() -> isPinnedPoolEmpty() && (!onHost() || Cuda.memGetInfo().free == deviceFree));
    assertWholePoolIsAllocatable();
    Rmm.shutdown();
  }

  private static void inDeepThread(Runnable work) throws Exception {
    FutureTask<Void> task = new FutureTask<>(work, null);
    new Thread(null, task, "deep", 256 * KIB).start();
    task.get();
  }

  private static void unpinAtEachDepth(HostMemoryBuffer[] buffers) {
    CudaMemory.Pin[] pins = new CudaMemory.Pin[buffers.length];
    Arrays.setAll(pins, index -> CudaMemory.pin(buffers[index]));
    pins[0].close();
    int[] next = {1};
    atEachDepth(() -> pins[next[0]++].close());
  }

  private static boolean isPinnedPoolEmpty() {
    try (HostMemoryBuffer everything = PinnedMemoryPool.tryAllocate(16 * MIB)) {
      return everything != null;
    }
  }

  private static void sweep(Supplier<MemoryBuffer> source) {
    for (int round = 0; round < 3; round++) {
      atEachDepth(() -> source.get().close());
      MemoryBuffer[] open = new MemoryBuffer[500];
      Arrays.setAll(open, unused -> source.get());
      int[] next = {0};
      atEachDepth(() -> open[next[0]++].close());
    }
  }

  /** Runs an action at the very end of the stack, and then one frame higher each time until it gets through. */
  private static void atEachDepth(Runnable action) {
    try {
      atEachDepth(action);
    } catch (StackOverflowError e) {
      action.run();
    }
  }
}
