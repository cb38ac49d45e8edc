package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Arrays;
import java.util.List;

/** Starts JVMs in which another library calls the driver: the real one if there is a GPU, and else the stand-in. */
abstract class BesideAClientTest extends StandInTest {
  static Jvm withAClient(Jvm jvm) {
    return jvm.option("-D" + NativeClient.FOLDER_PROPERTY + "=" + System.getProperty(NativeClient.FOLDER_PROPERTY));
  }

  void runBesideAClient(String method, String... options) throws Exception {
    Jvm jvm = withAClient(onRealDevice() ? new Jvm(folder) : jvm());
    List.of(options).forEach(jvm::option);
    run(jvm, method);
  }

  static void call(String function, long... arguments) {
    long[] four = Arrays.copyOf(arguments, 4);
    assertEquals(0, NativeClient.driver(function, four[0], four[1], four[2], four[3]), function);
  }

  /** For a function whose first argument is where its result goes. */
  static long get(String function, long second, long third, long fourth) {
    try (HostMemoryBuffer result = HostMemoryBuffer.allocateRaw(Long.BYTES)) {
      call(function, result.getAddress(), second, third, fourth);
      return result.getLong(0);
    }
  }

  static long createStream() {
    return get("cuStreamCreate", 1, 0, 0);
  }
}
