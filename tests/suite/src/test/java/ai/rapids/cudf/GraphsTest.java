package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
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
    long graph;
    try (HostMemoryBuffer place = HostMemoryBuffer.allocateRaw(Long.BYTES)) {
      call("cuStreamEndCapture", stream.getStream(), place.getAddress());
      graph = place.getLong(0);
    }
    long executable = get("cuGraphInstantiateWithFlags", graph, 0, 0);
    call("cuGraphDestroy", graph);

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
