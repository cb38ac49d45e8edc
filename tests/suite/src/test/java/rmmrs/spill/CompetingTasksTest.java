package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;

/** The wait limit is an hour, so a schedule that only a time limit could end fails the test. */
@Timeout(300)
class CompetingTasksTest extends SpillingTest {
  /** Part of a task's input, whose bytes are a function of its place. */
  private record Range(long seed, long offset, int length) {
    List<Range> halves() {
      int half = length / 2;
      return half < 256 ? null : List.of(new Range(seed, offset, half), new Range(seed, offset + half, length - half));
    }

    byte at(int index) {
      return (byte) ((seed + offset + index) * 0x9E3779B97F4A7C15L >>> 56);
    }
  }

  private record Output(Range range, SpillableBuffer buffer) {}

  private enum Helper { NONE, AROUND_THE_BLOCK, INSIDE_THE_BLOCK, BESIDE_THE_OWNER }

  /** Uploads a range and copies it through scratch space, so it needs three times its size at once. */
  private Output process(Range range, Cuda.Stream stream, Random pauses) {
    try (DeviceMemoryBuffer input = Rmm.alloc(range.length, stream)) {
      pause(pauses);
      try (DeviceMemoryBuffer scratch = Rmm.alloc(range.length, stream)) {
        pause(pauses);
        DeviceMemoryBuffer result = Rmm.alloc(range.length, stream);
        try (HostMemoryBuffer host = HostMemoryBuffer.allocateRaw(range.length)) {
          for (int i = 0; i < range.length; i++) {
            host.setByte(i, range.at(i));
          }
          input.copyFromHostBuffer(host, stream);
        }
        scratch.copyFromDeviceBufferAsync(0, input, 0, range.length, stream);
        result.copyFromDeviceBufferAsync(0, scratch, 0, range.length, stream);
        return new Output(range, store.adopt(result, stream));
      }
    }
  }

  private static void pause(Random random) {
    switch (random.nextInt(4)) {
      case 0 -> Thread.yield();
      case 1 -> LockSupport.parkNanos(random.nextInt(200_000));
      default -> { }
    }
  }

  /** Checks that the outputs are the whole input, in order, and closes them. */
  private static void verify(MemoryTask task, List<Output> outputs, long total, Cuda.Stream stream) {
    long next = 0;
    for (Output output : outputs) {
      assertEquals(next, output.range.offset);
      byte[] bytes = task.retry(() -> {
        try (DeviceMemoryBuffer pinned = output.buffer.pin(stream)) {
          return read(pinned, stream);
        }
      });
      int right = 0;
      while (right < bytes.length && bytes[right] == output.range.at(right)) {
        right++;
      }
      assertEquals(output.range.length, right, "the first wrong byte");
      next += right;
      output.buffer.close();
    }
    assertEquals(total, next);
  }

  private static <T> Future<T> onHelper(MemoryTask task, Callable<T> work) {
    return task.submit(job -> new Thread(job).start(), work);
  }

  private static <T> T onHelperIf(boolean wanted, MemoryTask task, Callable<T> work) throws Exception {
    return wanted ? onHelper(task, work).get() : work.call();
  }

  /** A task either holds memory between its blocks or cannot split. With both, failing could be the right result. */
  private void runRandomTask(long seed, int poolSize) throws Exception {
    Random plan = new Random(seed);
    Random pauses = new Random(~seed);
    boolean splits = plan.nextBoolean();
    int held = splits && plan.nextBoolean() ? plan.nextInt(poolSize / 16) : 0;
    try (MemoryTask task = store.openTask("seed " + seed);
        Cuda.Stream stream = plan.nextBoolean() ? new Cuda.Stream(true) : Cuda.Stream.wrap(1 + plan.nextInt(2))) {
      List<Output> outputs = new ArrayList<>();
      long total = 0;
      try (DeviceMemoryBuffer betweenBlocks = task.retry(() -> Rmm.alloc(held, stream))) {
        fill(betweenBlocks, (int) seed, stream);
        for (int batches = 1 + plan.nextInt(3); batches > 0; batches--) {
          Range range = new Range(seed, total, 1 + plan.nextInt(splits ? poolSize : poolSize / 4));
          if (plan.nextInt(8) == 0) {
            task.injectFailure(MemoryTask.Injected.RETRY, plan.nextInt(3));
          }
          boolean nested = plan.nextInt(4) == 0;
          Helper helper = Helper.values()[plan.nextInt(Helper.values().length)];
          boolean isInside = helper == Helper.INSIDE_THE_BLOCK;
          MemoryTask.Step<Range, Output, Exception> step = part -> !nested ? process(part, stream, pauses)
              : onHelperIf(isInside, task, () -> task.retry(() -> process(part, stream, pauses)));
          Callable<List<Output>> block = () -> task.retry(range, part -> splits ? part.halves() : null, step);
          if (helper == Helper.BESIDE_THE_OWNER) {
            Range extra = new Range(seed, total + range.length, 1 + plan.nextInt(poolSize / 8));
            Future<Output> beside = onHelper(task, () -> task.retry(() -> process(extra, stream, new Random(seed))));
            outputs.addAll(block.call());
            outputs.add(beside.get());
            total += extra.length;
          } else {
            outputs.addAll(onHelperIf(helper == Helper.AROUND_THE_BLOCK, task, block));
          }
          total += range.length;
          pause(pauses);
        }
        assertFilled(betweenBlocks, (int) seed, stream);
      }
      verify(task, outputs, total, stream);
    }
  }

  @Test
  void seededSchedulesAllFinishWithTheRightResult() throws Exception {
    int poolSize = 64 << 10;
    install(poolSize, options(2 * poolSize).withWaitLimit(Duration.ofHours(1)));
    for (int schedule = 0; schedule < Integer.getInteger("rmmrs.test.schedules", 1000); schedule++) {
      long seed = new Random(schedule).nextLong();
      inThreads(2 + schedule % 7, index -> runRandomTask(seed + index * 0x9E3779B9L, poolSize));
      assertNothingIsLeft();
    }
    assertTrue(gauge("retries") > 0 && gauge("splits") > 0 && gauge("spilledToDiskBytes") > 0);
  }

  @Test
  void sixteenTasksPushEightTimesThePoolThroughSpillingAndSplitting() throws Exception {
    int poolSize = (int) (onRealDevice() ? 512 * MIB : 24 * MIB);
    install(poolSize, options(4L * poolSize).withWaitLimit(Duration.ofHours(1)));
    PinnedMemoryPool.initialize(2L * poolSize);
    CyclicBarrier allIsLive = new CyclicBarrier(16);
    inThreads(16, index -> {
      Random pauses = new Random(index);
      try (MemoryTask task = store.openTask("task " + index); Cuda.Stream stream = new Cuda.Stream(true)) {
        Range half = new Range((long) index << 40, 0, poolSize / 2);
        List<Output> outputs = task.retry(half, Range::halves, part -> process(part, stream, pauses));
        allIsLive.await();
        verify(task, outputs, half.length, stream);
      }
    });
    assertTrue(gauge("splits") >= 16 && gauge("spilledBytes") >= 7L * poolSize && gauge("spilledToDiskBytes") > 0);
    assertNothingIsLeft();
  }
}
