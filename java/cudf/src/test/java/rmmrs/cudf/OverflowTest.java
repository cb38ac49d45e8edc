package rmmrs.cudf;

import static ai.rapids.cudf.RmmAllocationMode.CUDA_ASYNC;
import static ai.rapids.cudf.RmmAllocationMode.POOL;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmCudaMemoryResource;
import ai.rapids.cudf.RmmLimitingResourceAdaptor;
import ai.rapids.cudf.RmmPoolMemoryResource;
import ai.rapids.cudf.RmmTrackingResourceAdaptor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Overflow under NVIDIA's limiter, log, tracker and event handler. */
class OverflowTest {
  private static final long MIB = 1 << 20;
  private static final long SIZE = 64 * MIB;

  private final Deque<DeviceMemoryBuffer> held = new ArrayDeque<>();
  private final Deque<DeviceMemoryBuffer> spillable = new ArrayDeque<>();
  private final List<String> calls = new ArrayList<>();

  @BeforeAll
  static void install() {
    NoGpu.prepare();
    System.setProperty("ai.rapids.cudf.pool.overflow", "100MiB");
    CudfPool.install();
  }

  @AfterEach
  void shutDown() {
    OverflowHandler.retries = null;
    held.forEach(DeviceMemoryBuffer::close);
    Rmm.shutdown();
  }

  private static long gauge(String name) {
    return CudfPool.getGauges().get(name).getAsLong();
  }

  @ParameterizedTest
  @ValueSource(ints = {POOL, CUDA_ASYNC})
  void itComesAfterTheHandlerAndCudfCountsAndLogsIt(int mode, @TempDir Path folder) throws Exception {
    Path log = folder.resolve("log.csv");
    Rmm.initialize(mode, Rmm.logTo(log.toFile()), SIZE);
    Rmm.setEventHandler(new Spilling());
    spillable.add(Rmm.alloc(SIZE));
    held.push(Rmm.alloc(SIZE));
    assertEquals(0, gauge("overflowCount"));
    held.push(Rmm.alloc(80 * MIB));
    assertEquals(List.of("failure 0", "failure 0", "above " + (SIZE + 80 * MIB)), calls);
    assertEquals(List.of(SIZE, 80 * MIB), List.of(gauge("poolLiveBytes"), gauge("overflowBytes")));
    assertTrue(Files.readString(log).contains(",allocate,0x" + Long.toHexString(held.peek().getAddress())));

    String message = assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(40 * MIB)).getMessage();
    assertTrue(message.matches(".*the pool is full.*overflow has 83886080 bytes.*its limit is.*"), message);
    held.pop().close();
    assertEquals(List.of(SIZE, 0L), List.of(Rmm.getTotalBytesAllocated(), gauge("overflowBytes")));

    Rmm.clearEventHandler();
    held.push(Rmm.alloc(40 * MIB));
    assertEquals(List.of(4, 2L), List.of(calls.size(), gauge("overflowCount")));
  }

  @Test
  void aLimiterOfTheProgramsOwnHolds() {
    Rmm.setCurrentDeviceResource(new RmmTrackingResourceAdaptor<>(new RmmLimitingResourceAdaptor<>(
        new RmmPoolMemoryResource<>(new RmmCudaMemoryResource(), SIZE, SIZE), 2 * SIZE, 256), 256), null, false);
    Rmm.setEventHandler(new Spilling());
    spillable.add(Rmm.alloc(SIZE));
    DeviceMemoryBuffer pinned = spillable.pop();
    assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(SIZE + MIB));
    // The permission that the limiter made useless does not let the next request pass the handler.
    spillable.add(pinned);
    held.push(Rmm.alloc(8 * MIB));
    assertEquals(0, gauge("overflowCount"));
  }

  @Test
  void aFrameworkAboveGetsTheFailureUntilItGivesUp() {
    Rmm.initialize(CUDA_ASYNC, null, SIZE);
    Rmm.setEventHandler(new Spilling());
    boolean[] goesFirst = {true};
    int[] refusals = {0};
    OverflowHandler.retries = new OverflowHandler.Retries() {
      @Override
      public boolean goFirst(long size) {
        return goesFirst[0];
      }

      @Override
      public void noteRefusal() {
        refusals[0]++;
      }
    };
    assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(80 * MIB));
    goesFirst[0] = false;
    held.push(Rmm.alloc(80 * MIB));
    String refusal = assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(80 * MIB)).getMessage();
    assertEquals(1, refusals[0]);
    assertTrue(refusal.contains("its limit is 104857600 bytes"), refusal);
  }

  private final class Spilling extends FailureHandler {
    @Override
    public boolean onAllocFailure(long bytes, int retries) {
      calls.add("failure " + retries);
      DeviceMemoryBuffer victim = spillable.poll();
      if (victim != null) {
        victim.close();
      }
      return victim != null;
    }

    @Override
    public long[] getAllocThresholds() {
      return new long[] {2 * SIZE};
    }

    @Override
    public void onAllocThreshold(long total) {
      calls.add("above " + total);
    }
  }
}
