package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmHolders;
import ai.rapids.cudf.RmmHolders.CallSites;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Phaser;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/**
 * A workload in short phases, every other one with a feature. The same threads and objects run both sides, so neither
 * gains from where the collector happened to put them, as it can in separate JVMs.
 */
final class Alternating {
  private static final int FRAMES = 40;
  private static final int WARM_UP_PHASES = 10;
  private static final int PHASES = WARM_UP_PHASES + 60;
  private static final long PHASE_NANOS = TimeUnit.MILLISECONDS.toNanos(120);
  private static final int STEPS_PER_CLOCK_READING = 1024;

  private static final Workload PAIR = new Workload("pair", 1, 1, Inputs.MIB);
  private static final Workload CHURN = new Workload("churn1k", 1, 1000, 4 * Inputs.MIB);
  private static final Workload THREADS = new Workload("threads16", 16, 256, 4 * Inputs.MIB);

  private record Workload(String name, int threads, int live, long largest) {}

  /** Runs a phase on one thread. */
  private interface Side {
    Span run(boolean hasFeature, Supplier<Span> phase);
  }

  private final Workload workload;
  private final Side side;
  private final Phaser together;

  private Alternating(Workload workload, Side side) {
    this.workload = workload;
    this.side = side;
    together = new Phaser(workload.threads);
  }

  static void measureTasks() {
    Rmm.initialize(RmmAllocationMode.POOL, null, 16 * Inputs.GIB);
    try (SpillStore store = SpillStore.install(new SpillOptions())) {
      new Alternating(THREADS, (inTask, phase) -> {
        MemoryTask task = inTask ? store.openTask("benchmark") : null;
        try (task) {
          return phase.get();
        }
      }).print("alternating outside tasks", "alternating in tasks");
    }
    Rmm.shutdown();
  }

  /** The phases without call sites pay off the sampler's debt, so the others capture twice as many as a steady loop. */
  static void measureCallSites() {
    for (Workload workload : List.of(PAIR, CHURN, THREADS)) {
      Rmm.initialize(RmmAllocationMode.POOL, null, 16 * Inputs.GIB);
      new Alternating(workload, (isSampled, phase) -> {
        RmmHolders.setCallSites(isSampled ? CallSites.SAMPLED : CallSites.OFF);
        return phase.get();
      }).print("call sites off " + workload.name, "call sites sampled " + workload.name);
      Rmm.shutdown();
    }
  }

  /** Runs work with as many frames on the stack as a real program has. */
  static <T> T deep(Supplier<T> work) {
    return under(FRAMES - new Throwable().getStackTrace().length, work);
  }

  private static <T> T under(int frames, Supplier<T> work) {
    return frames <= 0 ? work.get() : under(frames - 1, work);
  }

  private void print(String without, String with) {
    List<CompletableFuture<Span[]>> running = IntStream.rangeClosed(1, workload.threads).mapToObj(seed ->
        CompletableFuture.supplyAsync(() -> deep(() -> allPhases(seed)), work -> new Thread(work).start())).toList();
    List<Span[]> threads = running.stream().map(CompletableFuture::join).toList();
    Speed.requireNoRemap();
    Results.print("java", without, medianRate(threads, false), "M/s");
    Results.print("java", with, medianRate(threads, true), "M/s");
  }

  private static boolean hasFeature(int phase) {
    return phase % 2 == 1;
  }

  private static double medianRate(List<Span[]> threads, boolean withFeature) {
    double[] rates = IntStream.range(WARM_UP_PHASES, PHASES).filter(phase -> hasFeature(phase) == withFeature)
        .mapToDouble(phase -> threads.stream().map(spans -> spans[phase]).reduce(Span::with).orElseThrow().rate())
        .sorted().toArray();
    return rates[rates.length / 2];
  }

  private Span[] allPhases(int seed) {
    try (Cuda.Stream own = new Cuda.Stream(true)) {
      Cuda.Stream stream = workload.threads == 1 ? Cuda.DEFAULT_STREAM : own;
      int[] draws = Inputs.draw(seed, workload.live, workload.largest);
      DeviceMemoryBuffer[] buffers = new DeviceMemoryBuffer[workload.live];
      Arrays.setAll(buffers, index -> Rmm.alloc(draws[2 * index], stream));
      Span[] spans = new Span[PHASES];
      for (int phase = 0; phase < PHASES; phase++) {
        together.arriveAndAwaitAdvance();
        spans[phase] = side.run(hasFeature(phase), () -> {
          together.arriveAndAwaitAdvance();
          return churn(buffers, draws, stream);
        });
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
