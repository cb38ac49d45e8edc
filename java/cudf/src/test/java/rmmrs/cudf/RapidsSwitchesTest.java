package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;

import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The switches, in a JVM whose other applications have had rmm-rs. */
class RapidsSwitchesTest extends Rapids {
  @ParameterizedTest
  @CsvSource({
    "spark.rmm.strict=true, 1, true, true", "spark.rmm.enabled=false, 0, false, false",
    "spark.rmm.canary=0, 0, false, false", "spark.rmm.canary=5 %, 1, true, true",
    "spark.rmm.pool.enabled=false, 1, false, true", "spark.rmm.pinned.enabled=false, 1, true, false",
  })
  void eachSwitchTurnsOffItsOwnPart(String setting, long active, boolean hasPool, boolean hasPinned) throws Exception {
    start(setting);
    assertJobRuns(hasPool, hasPinned);
    assertEquals(List.of(active, 0L), List.of(gauge("active"), gauge("unsupported")));
    assertFalse(Log.text().contains("has NVIDIA's allocator"), Log.text());
    spark.close();
    assertEquals(setting.contains("canary"), Log.text().contains("The canary was " + active + " executor"), Log.text());
  }
}
