package rmmrs.cli;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import rmmrs.cli.log.Logs;

class MainTest {
  @TempDir
  Path folder;

  @Test
  void withNoArgumentsOrPropertiesRunsTheExample() throws Exception {
    Run run = Run.inNewJvm(folder, List.of());
    assertEquals(0, run.exitCode(), run.err());
    assertTrue(run.out().matches("(?s)Backend +(host|cuda).*every byte came back intact.*"), run.out());
  }

  @ParameterizedTest
  @ValueSource(strings = {"--json", "example --json", "--json example"})
  void theExampleSpillsWhatThePoolCannotHold(String args) {
    JsonObject json = Run.of((Object[]) args.split(" ")).json(0);
    long pool = json.get("poolBytes").getAsLong();
    assertEquals(5 * pool, json.get("checkedBytes").getAsLong());
    assertEquals(0, json.get("wrongBytes").getAsLong());
    assertTrue(json.get("spills").getAsLong() > 0 && json.get("peakHostBytes").getAsLong() > 0);
    long peak = json.get("peakDeviceBytes").getAsLong();
    assertTrue(peak > pool / 2 && peak <= pool, json.toString());
  }

  @ParameterizedTest
  @ValueSource(strings = {"example", "replay", "size", "report"})
  void helpListsJsonAndTheExitCodes(String command) {
    Run run = Run.of(command, "--help");
    assertEquals(0, run.exitCode());
    assertTrue(run.out().contains("--json") && run.out().contains("Exit codes"), run.out());
  }

  @Test
  void badInputNamesItsCause() throws Exception {
    Path log = Logs.write(folder, Logs.SAMPLE);
    Run.of("replya").assertRefused(2, "replay");
    Run.of("replay").assertRefused(2, "FILE");
    Run.of("replay", log, "--mode", "heap").assertRefused(2, "CUDA_ASYNC_FABRIC");
    Run.of("replay", log, "--pool-size", "lots").assertRefused(2, "'lots' is not a size");
    Run.of("replay", log, "--pool-size", "1GiB", "--mode", "CUDA_DEFAULT").assertRefused(2, "has no pool");
    Run.of("replay", log, "--pool-size", "900TiB").assertRefused(4, "no room for a pool of 900.00 TiB");
    Run.of("replay", folder.resolve("absent"), "--json").assertRefused(3, "no such file");
    Run.of("replay", log, "--compare", "--mode", "CUDA_ASYNC").assertRefused(2, "leave --mode out");
    Run.of("replay", log, "--compare", "--pool-size", "900TiB").assertRefused(4, "no room for a pool");
    Run.of("size", folder).assertRefused(3, "is a folder");
    Run.of("size", log, "--mode", "CUDA_DEFAULT").assertRefused(2, "has no pool");
    Run.of("size", Logs.write(folder, Logs.HEADER)).assertRefused(3, "has no allocations");
    Run.inNewJvm(folder, List.of("-Dai.rapids.cudf.backend=gpu")).assertRefused(2, "must be one of");
  }

  @ParameterizedTest
  @CsvSource(delimiter = '|', value = {
    "copy.txt|[  4711][09:15:02:000317][info  ] ----- RMM LOG BEGIN [PTDS ENABLED] -----",
    "copy.txt|[  4711][09:15:02:000317][error ] [A][Stream 0x2][Upstream 256B][FAILURE pool; size] 1",
    "copy.txt|[error][4711][09:15:02:000317] [A][Stream 0x2][Upstream 256B][FAILURE maximum pool size exceeded]",
    "ours.log|2025-01-31T09:15:02.000317Z [WARN] rmm_core::pool: out of memory",
    "rmm_log.txt|''",
  })
  void everyCommandNamesTheDebugLog(String name, String line) throws Exception {
    Path file = Files.writeString(folder.resolve(name), line);
    for (Run run : List.of(Run.of("replay", file), Run.of("size", file),
        Run.of("report", file, "-o", folder.resolve("page")))) {
      run.assertRefused(3, "RMM's debug log");
      run.assertRefused(3, "Rmm.logTo(file)");
    }
  }

  @ParameterizedTest
  @ValueSource(strings = {"pool.remap", "prefer-pinned", "host.devices"})
  void aBadPropertyIsAUsageError(String name) throws Exception {
    Run.inNewJvm(folder, List.of("-Dai.rapids.cudf." + name + "=maybe"), "replay", Logs.write(folder, Logs.SAMPLE))
        .assertRefused(2, name + " is 'maybe'");
  }

  @Test
  void aLongLogFitsASmallHeap() throws Exception {
    Path log = folder.resolve("long.csv");
    try (Writer out = Files.newBufferedWriter(log)) {
      out.write(Logs.HEADER);
      for (long pointer = 1; pointer <= 150_000; pointer++) {
        out.write(Logs.row("allocate failure", 0, 256, 0));
        out.write(Logs.row("allocate", pointer, 256, 0) + Logs.row("free", pointer, 256, 0));
      }
    }
    List<String> smallHeap = List.of("-Xmx12m", "-Dai.rapids.cudf.backend=host");
    assertEquals(256, Run.inNewJvm(folder, smallHeap, "size", log, "--json").json(0).get("poolBytes").getAsLong());
    JsonObject report = Run.inNewJvm(folder, smallHeap, "report", log, "--json", "-o", folder.resolve("page")).json(0);
    assertEquals(150_000, report.getAsJsonObject("log").get("frees").getAsLong());
  }
}
