package rmmrs.bench;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Phaser;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.Stream;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/** Costs that must not grow with the number of buffers or of waiting tasks. */
final class SpillCosts {
  private static final long POOL = 256 * Inputs.MIB;
  private static final int SAMPLES = 2001;

  private SpillCosts() {}

  static void measure() {
    Rmm.initialize(RmmAllocationMode.POOL, null, POOL);
    // These two only warm up.
    withCachedBuffers(1000);
    queue(300);
    for (int buffers : List.of(1000, 100_000)) {
      double[] micros = withCachedBuffers(buffers);
      Results.print("java", "empty task beside " + buffers + " buffers", micros[0], "us");
      Results.print("java", "refusal beside " + buffers + " buffers", micros[1], "us");
    }
    for (int tasks : List.of(100, 1000)) {
      Results.print("java", "queue of " + tasks + " tasks", queue(tasks), "us");
    }
    Rmm.shutdown();
  }

  /** The pool is full, and its spillable buffers have nowhere to go. */
  private static double[] withCachedBuffers(int count) {
    long size = 2 * Inputs.KIB;
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(0).withDirectories());
        DeviceMemoryBuffer rest = Rmm.alloc(POOL - count * size)) {
      for (long filled = rest.getLength(); filled < POOL; filled += size) {
        store.allocate(size, null);
      }
      return new double[] {medianMicros(() -> store.openTask("empty").close()), medianMicros(SpillCosts::beRefused)};
    }
  }

  private static void beRefused() {
    try {
      Rmm.alloc(Inputs.MIB).close();
    } catch (OutOfMemoryError expected) {
      return;
    }
    throw new IllegalStateException("A full pool served a request");
  }

  /** The processor time of one task's block, of which only one fits at a time. */
  private static double queue(int tasks) {
    try (SpillStore store = SpillStore.install(new SpillOptions())) {
      Phaser together = new Phaser(tasks);
      List<CompletableFuture<Long>> running = Stream.generate(() -> CompletableFuture.supplyAsync(() -> {
        try (MemoryTask task = store.openTask("queued")) {
          together.arriveAndAwaitAdvance();
          long start = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
          task.retry(SpillCosts::useMostOfThePool);
          return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - start;
        }
      }, work -> new Thread(work).start())).limit(tasks).toList();
      return running.stream().mapToLong(CompletableFuture::join).average().orElseThrow() / 1e3;
    }
  }

  private static Void useMostOfThePool() {
    List<DeviceMemoryBuffer> held = new ArrayList<>();
    try {
      while (held.size() < 2) {
        held.add(Rmm.alloc(POOL * 5 / 16));
        LockSupport.parkNanos(500_000);
      }
      return null;
    } finally {
      held.forEach(DeviceMemoryBuffer::close);
    }
  }

  private static double medianMicros(Runnable step) {
    double[] micros = new double[SAMPLES];
    for (int round = 0; round < 5; round++) {
      Arrays.setAll(micros, unused -> {
        long start = System.nanoTime();
        step.run();
        return (System.nanoTime() - start) / 1e3;
      });
    }
    Arrays.sort(micros);
    return micros[SAMPLES / 2];
  }
}
