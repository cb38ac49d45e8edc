package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/**
 * The threads16 workload in short phases, every other one inside tasks. The same threads and objects run both sides, so
 * neither gains from where the collector happened to put them, as it can in separate JVMs.
 */
final class TaskCost {
  private static final int THREADS = 16;
  private static final int LIVE = 256;
  private static final int WARM_UP_PHASES = 10;
  private static final int PHASES = WARM_UP_PHASES + 60;
  private static final long PHASE_NANOS = TimeUnit.MILLISECONDS.toNanos(120);
  private static final int STEPS_PER_CLOCK_READING = 1024;

  private final SpillStore store;
  private final Phaser together = new Phaser(THREADS);

  private TaskCost(SpillStore store) {
    this.store = store;
  }

  static void measure() {
    Rmm.initialize(RmmAllocationMode.POOL, null, 16 * Inputs.GIB);
    try (SpillStore store = SpillStore.install(new SpillOptions())) {
      TaskCost run = new TaskCost(store);
      List<CompletableFuture<Span[]>> running = IntStream.rangeClosed(1, THREADS)
          .mapToObj(seed -> CompletableFuture.supplyAsync(() -> run.allPhases(seed), work -> new Thread(work).start()))
          .toList();
      List<Span[]> threads = running.stream().map(CompletableFuture::join).toList();
      Speed.requireNoRemap();
      Results.print("java", "alternating outside tasks", medianRate(threads, false), "M/s");
      Results.print("java", "alternating in tasks", medianRate(threads, true), "M/s");
    }
    Rmm.shutdown();
  }

  private static boolean isInTasks(int phase) {
    return phase % 2 == 1;
  }

  private static double medianRate(List<Span[]> threads, boolean inTasks) {
    double[] rates = IntStream.range(WARM_UP_PHASES, PHASES).filter(phase -> isInTasks(phase) == inTasks)
        .mapToDouble(phase -> threads.stream().map(spans -> spans[phase]).reduce(Span::with).orElseThrow().rate())
        .sorted().toArray();
    return rates[rates.length / 2];
  }

  private Span[] allPhases(int seed) {
    try (Cuda.Stream stream = new Cuda.Stream(true)) {
      int[] draws = Inputs.draw(seed, LIVE, 4 * Inputs.MIB);
      DeviceMemoryBuffer[] buffers = new DeviceMemoryBuffer[LIVE];
      Arrays.setAll(buffers, index -> Rmm.alloc(draws[2 * index], stream));
      Span[] spans = new Span[PHASES];
      for (int phase = 0; phase < PHASES; phase++) {
        MemoryTask task = isInTasks(phase) ? store.openTask("benchmark") : null;
        together.arriveAndAwaitAdvance();
        spans[phase] = churn(buffers, draws, stream);
        if (task != null) {
          task.close();
        }
      }
      Arrays.stream(buffers).forEach(DeviceMemoryBuffer::close);
      return spans;
    } finally {
      together.arriveAndDeregister();
    }
  }

  private static Span churn(DeviceMemoryBuffer[] buffers, int[] draws, Cuda.Stream stream) {
    long start = System.nanoTime();
    int steps = 0;
    while (steps % STEPS_PER_CLOCK_READING != 0 || System.nanoTime() - start < PHASE_NANOS) {
      int at = 2 * (steps++ % Inputs.DRAWS);
      buffers[draws[at + 1]].close();
      buffers[draws[at + 1]] = Rmm.alloc(draws[at], stream);
    }
    return new Span(start, System.nanoTime(), steps);
  }

  private record Span(long start, long end, long steps) {
    Span with(Span other) {
      return new Span(Math.min(start, other.start), Math.max(end, other.end), steps + other.steps);
    }

    double rate() {
      return 1e3 * steps / (end - start);
    }
  }
}
