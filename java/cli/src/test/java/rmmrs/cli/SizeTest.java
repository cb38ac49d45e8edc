package rmmrs.cli;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import rmmrs.cli.log.Logs;

class SizeTest {
  private static final long GIB = 1L << 30;

  @TempDir
  Path folder;

  @ParameterizedTest
  @CsvSource({"1.0, 1", "1.003, 6", "1.02, 8", "1.4, 17"})
  void theSearchIsCloseAndShort(double ratio, int mostAttempts) {
    long needed = (long) (GIB * ratio);
    List<Long> tried = new ArrayList<>();
    long found = PoolSearch.smallest(GIB, 80 * GIB, size -> tried.add(size) && size >= needed).orElseThrow();
    assertTrue(found >= needed && found <= needed * 1.001, found + " for " + needed);
    assertTrue(tried.size() <= mostAttempts, tried.toString());
  }

  @Test
  void theSearchReturnsOnlyASizeThatWorked() {
    List<Long> worked = new ArrayList<>();
    long found = PoolSearch.smallest(GIB, 80 * GIB, size -> size > GIB && size % 7 < 3 && worked.add(size))
        .orElseThrow();
    assertEquals(worked.stream().min(Long::compare).orElseThrow(), found);
    assertEquals(OptionalLong.empty(), PoolSearch.smallest(GIB, 2 * GIB, size -> size > 2 * GIB));
  }

  @Test
  void theSizeFoundForATraceReplays() {
    Path trace = Logs.trace("sort-join-groupby");
    JsonObject json = Run.of("size", trace, "--json").json(0);
    long pool = json.get("poolBytes").getAsLong();
    double ratio = json.get("ratio").getAsDouble();
    assertEquals(pool / 4906330632.0, ratio, 1e-9);
    assertTrue(ratio >= 1 && ratio < 1.15, json.toString());
    assertEquals(0, Run.of("replay", trace, "--pool-size", pool).exitCode());
  }

  @ParameterizedTest
  @ValueSource(strings = {"eight-stream-batches", "gpt2-train", "sort-join-groupby", "spark-sql-roomy",
      "spark-sql-tight"})
  void everyTraceFitsInThreePercentOverItsPeak(String name) {
    JsonObject json = Run.of("size", Logs.trace(name), "--json").json(0);
    assertTrue(json.get("ratio").getAsDouble() <= 1.03, json.toString());
  }

  @Test
  void theHostBackendGrowsUnlessItsCapacityWasSet() throws Exception {
    Path log = Logs.write(folder, Logs.HEADER + Logs.row("allocate", 256, 20 * GIB, 0));
    String host = "-Dai.rapids.cudf.backend=host";
    JsonObject grown = Run.inNewJvm(folder, List.of(host), "size", log, "--json").json(0);
    assertEquals(20 * GIB, grown.get("poolBytes").getAsLong());
    Run capped = Run.inNewJvm(folder, List.of(host, "-Dai.rapids.cudf.host.capacity=1GiB"), "size", log, "--json");
    assertTrue(capped.json(1).get("poolBytes").isJsonNull());
    assertTrue(capped.err().contains("has 1.00 GiB free"), capped.err());
  }
}
