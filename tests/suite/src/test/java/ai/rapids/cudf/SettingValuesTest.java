package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import rmmrs.internal.Settings;

/** Java's side of the table that test_setting_values.py holds the native library to. */
class SettingValuesTest extends DeviceTest {
  static Stream<Arguments> rows() throws IOException {
    return Files.readAllLines(Path.of(System.getProperty("rmmrs.test.data"), "setting-values.txt")).stream()
        .filter(line -> !line.startsWith("#")).map(line -> Arguments.of((Object[]) line.split("\\|")));
  }

  @ParameterizedTest
  @MethodSource("rows")
  void aValueIsReadAsTheTableSays(String kind, String text, String value) {
    Supplier<Object> read = () -> switch (kind) {
      case "size" -> RmmByteSize.parse(text);
      case "delay" -> decayOf(text);
      case "overflow" -> overflowLimitOf(text);
      default -> remapsWith(text);
    };
    if (value.equals("refused")) {
      assertContains(assertThrows(IllegalArgumentException.class, read::get).getMessage(), "'" + text + "'");
    } else {
      assertEquals(value.replace("unset", "true"), read.get().toString());
    }
  }

  private long decayOf(String text) {
    setProperty("ai.rapids.cudf.pool.decay", text);
    Rmm.initialize(POOL, null, 8 * MIB);
    return Settings.decayMillis();
  }

  private Object overflowLimitOf(String text) {
    setProperty("ai.rapids.cudf.pool.overflow", text);
    Rmm.initialize(POOL, null, 8 * MIB);
    return Settings.overflowBytes(0) == -1 ? "budget" : Rmm.getGauges().get("overflowLimitBytes").getAsLong();
  }

  private boolean remapsWith(String text) {
    setProperty("ai.rapids.cudf.pool.remap", text);
    Rmm.initialize(POOL, null, 8 * MIB);
    return Rmm.getPoolSnapshot().getChunkBytes() > 0;
  }
}
