package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Deque;
import java.util.List;
import java.util.Queue;
import java.util.Random;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;

/**
 * Sixteen short-lived threads at a time keep a pool 90% full of stamped buffers, and verify every byte before
 * each is closed. A last write is still queued at every close, so a block reused too early shows as a mismatch.
 * The argument is the time in seconds. If overflow is on, some requests go there instead of spilling.
 */
final class Soak extends Recorder {
  private static final int THREADS = 16;
  private static final int SAMPLES = 10;

  private record Stamped(DeviceMemoryBuffer buffer, byte stamp) {}

  private final long poolSize;
  /** Synchronized with their streams, so any thread may verify and close them. */
  private final Queue<Stamped> spillable = new ConcurrentLinkedQueue<>();
  private final AtomicLong verifiedBytes = new AtomicLong();
  private final AtomicLong verifiedBuffers = new AtomicLong();
  private final AtomicLong spills = new AtomicLong();
  private final AtomicLong threads = new AtomicLong();
  private final AtomicLong mismatches = new AtomicLong();

  private Soak(long poolSize) {
    this.poolSize = poolSize;
  }

  public static void main(String[] arguments) throws Exception {
    List<long[]> samples = run(4 * DeviceTest.GIB, Duration.ofSeconds(Long.parseLong(arguments[0])));
    long growth = samples.get(SAMPLES - 1)[0] - samples.get(SAMPLES / 3)[0];
    assertTrue(growth < 32 * DeviceTest.MIB, "host memory grew by " + growth + " bytes after warming up");
  }

  /** Returns samples of resident bytes and events. */
  static List<long[]> run(long poolSize, Duration time) throws Exception {
    Soak soak = new Soak(poolSize);
    Rmm.initialize(RmmAllocationMode.POOL, null, poolSize);
    PinnedMemoryPool.initialize(poolSize / 4);
    Rmm.setEventHandler(soak);
    List<long[]> samples = new ArrayList<>();
    for (int sample = 1; sample <= SAMPLES; sample++) {
      long end = System.nanoTime() + time.toNanos() / SAMPLES;
      DeviceTest.inThreads(THREADS, index -> {
        do {
          DeviceTest.inThreads(1, unused -> soak.liveOneThread(new Random(soak.threads.incrementAndGet()), end));
        } while (System.nanoTime() < end);
      });
      long resident = 4096 * Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ")[1]);
      // The pinned pool grows with the spills.
      resident -= DeviceTest.onRealDevice() ? gauge("pinnedHeldBytes") + gauge("overflowHeldBytes") : 0;
      samples.add(new long[] {resident, NativeCuda.fenceEventCount()});
      System.out.printf("%2d/%d: %d%% full, resident %d MiB, %d events, %d lanes%n", sample, SAMPLES,
          100 * Rmm.getTotalBytesAllocated() / poolSize, resident >> 20, NativeCuda.fenceEventCount(),
          Rmm.getPoolSnapshot().getLanes());
    }
    while (soak.spillOne()) {
      soak.spills.decrementAndGet();
    }
    System.out.printf("%s buffers of %s verified, %s mismatches, %s spills, %d overflows, %s threads%n%s%n",
        soak.verifiedBuffers, RmmByteSize.format(soak.verifiedBytes.get()), soak.mismatches, soak.spills,
        gauge("overflowCount"), soak.threads, Rmm.getPoolSnapshot());
    assertEquals(0, soak.mismatches.get());
    assertTrue(NativeCuda.fenceEventCount() < 150, "events are not bounded");
    DeviceTest.assertWholePoolIsAllocatable();
    return samples;
  }

  @Override
  public boolean onAllocFailure(long size, int retryCount) {
    boolean overflows = size % 4 == 0 && gauge("overflowLimitBytes") - gauge("overflowHeldBytes") > poolSize / 4;
    return !overflows && (spillOne() || retryCount < 1000);
  }

  private static long gauge(String name) {
    return Rmm.getGauges().get(name).getAsLong();
  }

  private void liveOneThread(Random random, long end) {
    Cuda.Stream[] kinds = {new Cuda.Stream(true), new Cuda.Stream(false), Cuda.Stream.wrap(1), Cuda.Stream.wrap(2)};
    Cuda.Stream stream = kinds[Math.max(0, random.nextInt(8) - 4)];
    Deque<Stamped> held = new ArrayDeque<>();
    for (int steps = 1 + random.nextInt(300); steps > 0 && (held.isEmpty() || System.nanoTime() < end); steps--) {
      long largest = random.nextInt(50) == 0 ? poolSize / 32 : poolSize / 256;
      DeviceMemoryBuffer buffer = Rmm.alloc((long) Math.pow(largest, 0.3 + 0.7 * random.nextDouble()), stream);
      held.add(new Stamped(buffer, (byte) (1 + random.nextInt(255))));
      DeviceTest.fill(buffer, held.getLast().stamp, stream);
      if (held.size() > 4) {
        retire(held.remove(), stream, random);
      }
    }
    held.forEach(stamped -> retire(stamped, stream, random));
    Arrays.stream(kinds).forEach(Cuda.Stream::close);
  }

  private void retire(Stamped stamped, Cuda.Stream stream, Random random) {
    // Now and then past 90%, so that allocations fail and the handler has to spill.
    if (Rmm.getTotalBytesAllocated() < poolSize * 0.9 || random.nextInt(8) == 0) {
      stream.sync();
      spillable.add(stamped);
      return;
    }
    verify(stamped, stream);
    for (int writes = 1 + random.nextInt(4); writes > 0; writes--) {
      DeviceTest.fill(stamped.buffer, 0, stream);
    }
    stamped.buffer.close();
  }

  private boolean spillOne() {
    Stamped stamped = spillable.poll();
    if (stamped != null) {
      verify(stamped, Cuda.Stream.wrap(2));
      stamped.buffer.close();
      spills.incrementAndGet();
    }
    return stamped != null;
  }

  private void verify(Stamped stamped, Cuda.Stream stream) {
    int length = (int) stamped.buffer.getLength();
    try (HostMemoryBuffer host = HostMemoryBuffer.allocate(length)) {
      host.copyFromDeviceBuffer(stamped.buffer, stream);
      boolean uniform = host.asByteBuffer(0, length - 1).equals(host.asByteBuffer(1, length - 1));
      if (!uniform || host.getByte(0) != stamped.stamp) {
        mismatches.incrementAndGet();
      }
    }
    verifiedBuffers.incrementAndGet();
    verifiedBytes.addAndGet(length);
  }
}
