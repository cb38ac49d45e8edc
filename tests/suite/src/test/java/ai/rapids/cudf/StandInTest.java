package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.io.TempDir;

/** Starts JVMs whose cuda backend loads the stand-in for NVIDIA's driver. */
@Tag("process")
abstract class StandInTest extends DeviceTest {
  private static final String DRIVER = "libcuda.so.1";

  @TempDir Path folder;

  /** A JVM on a copy of the stand-in that lacks the given entry points, as an older driver would. */
  Jvm jvmWithout(String... symbols) throws IOException {
    String built = System.getProperty("rmmrs.test.stand-in");
    assumeTrue(built != null, "needs the stand-in driver");
    String library = Files.readString(Path.of(built, DRIVER), StandardCharsets.ISO_8859_1);
    for (String symbol : symbols) {
      assertTrue(library.contains(symbol + "\0"), symbol + " is not in the stand-in");
      library = library.replace(symbol + "\0", "_".repeat(symbol.length()) + "\0");
    }
    Path own = Files.createTempDirectory(folder, "driver");
    Files.writeString(own.resolve(DRIVER), library, StandardCharsets.ISO_8859_1);
    Path control = Files.write(own.resolve("control"), new byte[4096]);
    return new Jvm(folder).set("backend", "cuda").env("LD_LIBRARY_PATH", own.toString())
        .env("STAND_IN_CONTROL", control.toString());
  }

  Jvm jvm() throws IOException {
    return jvmWithout();
  }

  void run(Jvm jvm, String method) throws IOException, InterruptedException {
    jvm.run(getClass(), method).succeeded();
  }
}
