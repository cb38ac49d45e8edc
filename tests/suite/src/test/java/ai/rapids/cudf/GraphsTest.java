package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Another library captures the work on our buffers into a graph. */
class GraphsTest extends BesideAClientTest {
  private static final long SIZE = 16 * MIB;

  @ParameterizedTest
  @ValueSource(strings = {"ours", "wrapped", "default"})
  void aGraphKeepsItsMemoryUntilItIsGone(String stream) throws Exception {
    runBesideAClient("replay", "-Dstream=" + stream, "-Dai.rapids.cudf.per-thread-default-stream=true");
  }

  @Test
  void aRequestOverflowsDuringACapture() throws Exception {
    runBesideAClient("overflow", "-Dai.rapids.cudf.pool.overflow=64MiB");
  }

  static void overflow() throws InterruptedException {
    Rmm.initialize(POOL, null, SIZE);
    Cuda.Stream stream = new Cuda.Stream(true);
    call("cuStreamBeginCapture_v2", stream.getStream(), 0);
    DeviceMemoryBuffer result = Rmm.alloc(SIZE, stream);
    try (DeviceMemoryBuffer onHost = Rmm.alloc(SIZE, stream); DeviceMemoryBuffer small = Rmm.alloc(KIB, stream)) {
      fill(small, 66, stream);
      fill(onHost, 66, stream);
      result.copyFromMemoryBufferAsync(0, onHost, 0, SIZE, stream);
    }
    long executable = endCapture(stream);
    Rmm.trim(SIZE);
    try (result; DeviceMemoryBuffer other = Rmm.alloc(SIZE, stream)) {
      fill(other, 1, stream);
      call("cuGraphLaunch", executable, stream.getStream());
      assertFilled(result, 66, stream);
      assertFilled(other, 1, stream);
      assertEquals(2 * SIZE, Rmm.getGauges().get("overflowBytes").getAsLong());
    }
    call("cuGraphExecDestroy", executable);
    collectUntil(() -> Rmm.getTotalBytesAllocated() == 0);
  }

  /** Returns the executable graph. */
  private static long endCapture(Cuda.Stream stream) {
    try (HostMemoryBuffer place = HostMemoryBuffer.allocateRaw(Long.BYTES)) {
      call("cuStreamEndCapture", stream.getStream(), place.getAddress());
      long executable = get("cuGraphInstantiateWithFlags", place.getLong(0), 0, 0);
      call("cuGraphDestroy", place.getLong(0));
      return executable;
    }
  }

  static void replay() throws InterruptedException {
    Rmm.initialize(POOL, null, SIZE);
    Cuda.Stream stream = switch (System.getProperty("stream")) {
      case "ours" -> new Cuda.Stream(true);
      case "wrapped" -> Cuda.Stream.wrap(createStream());
      default -> Cuda.DEFAULT_STREAM;
    };
    DeviceMemoryBuffer older = Rmm.alloc(KIB, stream);

    call("cuStreamBeginCapture_v2", stream.getStream(), 0);
    DeviceMemoryBuffer result = Rmm.alloc(KIB, stream);
    try (older; DeviceMemoryBuffer temporary = Rmm.alloc(KIB, Cuda.Stream.wrap(stream.getStream()))) {
      fill(older, 66, stream);
      temporary.copyFromMemoryBufferAsync(0, older, 0, KIB, stream);
      result.copyFromMemoryBufferAsync(0, temporary, 0, KIB, stream);
    }
    long executable = endCapture(stream);

    for (boolean hasResult : new boolean[] {true, false}) {
      List<DeviceMemoryBuffer> others = allocateMany(16, KIB, stream);
      others.forEach(other -> fill(other, 1, stream));
      call("cuGraphLaunch", executable, stream.getStream());
      others.forEach(other -> assertFilled(other, 1, stream));
      others.forEach(DeviceMemoryBuffer::close);
      if (hasResult) {
        assertFilled(result, 66, stream);
        result.close();
      }
    }
    assertEquals(3 * KIB, Rmm.getGauges().get("poolGraphBytes").getAsLong());
    call("cuGraphExecDestroy", executable);
    collectUntil(() -> Rmm.getPoolSnapshot().getLiveBytes() == 0);
    assertWholePoolIsAllocatable();
  }
}
