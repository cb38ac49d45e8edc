package rmmrs.cli;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import ai.rapids.cudf.Rmm;
import com.google.gson.JsonObject;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.Writer;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.EnumSource;
import rmmrs.cli.log.LogFile;
import rmmrs.cli.log.LogReader;
import rmmrs.cli.log.Logs;

class ReplayTest {
  @TempDir
  Path folder;

  @ParameterizedTest
  @CsvSource({
    "eight-stream-batches, 68532, 8, 2740022042",
    "gpt2-train, 43993, 1, 13869731504",
    "sort-join-groupby, 29988, 1, 4906330632",
  })
  void recordedTracesReachTheirPeaks(String name, long calls, int streams, long peak) {
    JsonObject json = Run.of("replay", Logs.trace(name), "--json").json(0);
    assertEquals(calls, json.get("calls").getAsLong());
    assertEquals(peak, json.get("peakBytes").getAsLong());
    assertEquals(peak, json.getAsJsonObject("log").get("peakBytes").getAsLong());
    assertEquals(streams, json.getAsJsonObject("log").get("streams").getAsInt());
  }

  @ParameterizedTest
  @EnumSource
  void everyModeReplays(Mode mode) throws IOException {
    Run run = Run.of("replay", Logs.write(folder, Logs.SAMPLE), "--json", "--mode", mode);
    assumeFalse(mode == Mode.CUDA_ASYNC_FABRIC && run.exitCode() == 4, run.err());
    JsonObject json = run.json(0);
    assertEquals(Logs.SAMPLE_PEAK, json.get("peakBytes").getAsLong());
    assertEquals(5, json.get("calls").getAsLong());
    assertEquals(mode.pooled, !json.get("poolBytes").isJsonNull());
    assertEquals(mode == Mode.POOL || mode == Mode.ARENA, json.get("remaps").isJsonObject());
  }

  @Test
  void goesOnAfterAFailureAndNamesIt() throws IOException {
    JsonObject json = Run.of("replay", Logs.write(folder, Logs.SAMPLE), "--json", "--pool-size", "4KiB").json(1);
    assertEquals(1, json.get("failures").getAsLong());
    assertEquals(3, json.getAsJsonObject("firstFailure").get("line").getAsLong());
    assertEquals(4096, json.get("peakBytes").getAsLong());
  }

  @Test
  void comparesWithTheDriversPoolInOneRun() throws IOException {
    long block = 64 << 20;
    Path log = Logs.write(folder, Logs.HEADER + Logs.row("allocate", 1, block, 0) + Logs.row("allocate", 2, block, 0)
        + Logs.row("allocate", 3, 8 * block, 0) + Logs.row("free", 1, block, 0) + Logs.row("free", 2, block, 0));
    JsonObject ours = Run.of("replay", log, "--compare", "--pool-size", "512MiB", "--json").json(1);
    JsonObject driver = ours.getAsJsonObject("driver");
    assertEquals("POOL CUDA_ASYNC", ours.get("mode").getAsString() + " " + driver.get("mode").getAsString());
    boolean isHost = ours.get("backend").getAsString().equals("host");
    assertEquals(isHost, driver.get("simulated").getAsBoolean());
    for (JsonObject side : List.of(ours, driver)) {
      assertEquals(5, side.get("calls").getAsLong());
      assertEquals(4, side.getAsJsonObject("firstFailure").get("line").getAsLong());
      assertEquals(2 * block, side.get("peakBytes").getAsLong());
      long held = side.get("heldBytes").getAsLong();
      // Other processes move a real device's free memory.
      assertTrue(!isHost || held >= 2 * block && held < 3 * block, side.toString());
    }
    assertFalse(Rmm.isInitialized());
    Run text = Run.of("replay", log, "--compare", "--pool-size", "1GiB");
    assertEquals(0, text.exitCode(), text.err());
    assertTrue(text.out().matches("(?s).*Failures +0 +0\\R.*Peak +640.00 MiB +640.00 MiB.*"), text.out());
    assertEquals(isHost, text.out().contains("these figures are not the driver's"));
  }

  @Test
  void countsTheRemapsOfAFragmentedPool() throws IOException {
    long quarter = 64 << 20;
    StringBuilder log = new StringBuilder(Logs.HEADER);
    for (int block = 1; block <= 4; block++) {
      log.append(Logs.row("allocate", block, quarter, 0));
    }
    log.append(Logs.row("free", 1, quarter, 0)).append(Logs.row("free", 3, quarter, 0));
    log.append(Logs.row("allocate", 5, 2 * quarter, 0));
    JsonObject json = Run.of("replay", Logs.write(folder, log.toString()), "--json", "--pool-size", "256MiB").json(0);
    assertEquals(1, json.getAsJsonObject("remaps").get("count").getAsLong());
  }

  @Test
  void eachStreamOfTheLogIsARealOne() throws IOException {
    Path file = Logs.write(folder, Logs.HEADER + """
        1,09:00:00.0,allocate,0x100,256,0x2
        2,09:00:00.0,allocate,0x200,256,0x2
        1,09:00:00.0,allocate,0x300,256,0xabc0
        2,09:00:00.0,allocate,0x400,256,0xabc0
        2,09:00:00.0,allocate,0x500,256,0x1
        1,09:00:00.0,free,0x100,256,0x2
        2,09:00:00.0,free,0x200,256,0x2
        1,09:00:00.0,free,0x300,256,0xabc0
        2,09:00:00.0,free,0x400,256,0xabc0
        2,09:00:00.0,free,0x500,256,0x1
        """);
    try (LogReader log = new LogFile(file, new PrintWriter(Writer.nullWriter())).open("Replaying");
        Replay replay = new Replay(Mode.POOL, 256 << 20)) {
      assertTrue(replay.carries(log));
      assertEquals(4, replay.pool.getLanes());
    }
  }

  @Test
  void aBadRowLeavesNothingBehind() throws IOException {
    Run.of("replay", Logs.write(folder, Logs.SAMPLE.repeat(300) + "1,09:15:04.0,free,0x1,many,0\n"))
        .assertRefused(3, "line 2101");
    assertFalse(Rmm.isInitialized());
  }
}
