package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Rmm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.MethodOrderer;
import org.junit.jupiter.api.Order;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.TestMethodOrder;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The main switch, and a cuDF that cannot be used. Installing is for good, so these have a JVM of their own. */
@TestMethodOrder(MethodOrderer.OrderAnnotation.class)
class WithoutInstallingTest extends Rapids {
  @Test
  @Order(1)
  void theMainSwitchLoadsNothingAndForgivesEveryOtherSetting() throws Exception {
    start("spark.rmm.enabled= False", "spark.rmm.typo=1", "spark.rmm.canary=many", "spark.rmm.strict=true",
        "spark.plugins=com.nvidia.spark.SQLPlugin,rmmrs.cudf.RapidsPoolPlugin");
    assertJobRuns(false, false);
    assertEquals(List.of(0L, 0L), List.of(gauge("active"), gauge("unsupported")));
    assertEquals(List.of("Executor driver keeps NVIDIA's allocators, as spark.rmm.enabled says"), Log.lines());
    assertFalse(Files.readString(Path.of("/proc/self/maps")).contains("librmm_rs"));
  }

  @ParameterizedTest
  @CsvSource({
    "24.12.0, does not support cuDF 24.12.0", "unknown, does not support cuDF unknown",
    "27.02.0, 'does not support cuDF 27.02.0, which differs from the releases that it knows'",
  })
  void anUnsupportedCudfEarnsOneWarningAndAGauge(String version, String words) throws Exception {
    claimVersion(version);
    start();
    assertJobRuns(false, false);
    assertEquals(List.of(0L, 1L), List.of(gauge("active"), gauge("unsupported")));
    assertEquals(1, Log.lines().size(), Log.text());
    assertTrue(Log.text().startsWith("rmm-rs is off, and the job runs") && Log.text().contains(words), Log.text());
  }

  @ParameterizedTest
  @CsvSource({"24.12.0", "27.02.0"})
  void theStrictSettingMakesThatAnError(String version) throws IOException {
    claimVersion(version);
    String message = assertThrows(IllegalStateException.class, () -> start("spark.rmm.strict=true")).getMessage();
    assertTrue(message.contains("does not support cuDF " + version), message);
    assertFalse(Rmm.isInitialized());
  }
}
