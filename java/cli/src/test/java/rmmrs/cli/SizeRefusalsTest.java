package rmmrs.cli;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import rmmrs.cli.log.Logs;

class SizeRefusalsTest {
  private static final long MIB = 1 << 20;

  @TempDir
  Path folder;

  /** Each step is a thread, then + to allocate, - to free or ! to be refused, then MiB. */
  @ParameterizedTest(name = "{0}")
  @CsvSource({
    "a job that died,                          1+32 1+16 1!64 1-16 1-32,              48, 112",
    "retries count once,                       1+32 1!64 1!64 1!64,                   32,  96",
    "served after a spill,                     1+32 1!64 1-32 1!64 1+64 1-64,         64,  96",
    "held through its thread's spills,         1+32 1!64 1-32 2+40 2-40 1+64,         64, 104",
    "threads that wait together add up,        1+32 1!64 2!16 1!64,                   32, 112",
    "a split request replaces the whole,       1+8 1!64 1!32 1+16 1+18,               42,  72",
    "released when its thread unwinds,         1+8 1!64 1-8 2+48,                     48,  72",
    "held until its thread unwinds,            1+8 2+4 1!64 2-4 2+16 1-8,             24,  88",
    "threads that die in turn do not add up,   1+8 2!64 1-8 1+8 3!64 1-8 1+8 4!64,     8,  72",
  })
  void theSizeNeededFitsWhatWasRefused(String story, String steps, long granted, long needed) throws IOException {
    JsonObject json = Run.of("size", log(steps), "--json").json(0);
    assertEquals(needed * MIB, json.getAsJsonObject("refusals").get("peakBytes").getAsLong());
    assertEquals(granted * MIB, json.getAsJsonObject("log").get("peakBytes").getAsLong());
    assertEquals(1.05, json.get("neededBytes").getAsDouble() / (needed * MIB), 0.0501);
    assertEquals(1.05, json.get("poolBytes").getAsDouble() / (granted * MIB), 0.0501);
  }

  @Test
  void saysWhatTheLogCannotTell() throws IOException {
    String died = Run.of("size", log("1+32 1!64")).out();
    assertTrue(died.contains("96.00 MiB") && died.contains("after a request that was never served"), died);
    String spilled = Run.of("size", log("1+32 1!64 1-32 1+64")).out();
    assertTrue(spilled.contains("would hold in a larger pool") && !spilled.contains("after a request"), spilled);
  }

  @Test
  void withoutRefusalsBothSizesAreOne() throws IOException {
    JsonObject json = Run.of("size", log("1+32"), "--json").json(0);
    assertEquals(json.get("poolBytes"), json.get("neededBytes"));
    assertTrue(json.get("refusals").isJsonNull());
  }

  @Test
  void aJobThatWasRefusedAtOnceGetsASize() throws IOException {
    JsonObject json = Run.of("size", log("1!64"), "--json").json(0);
    assertEquals(64 * MIB, json.get("neededBytes").getAsLong());
    assertTrue(json.get("ratio").isJsonNull());
  }

  @ParameterizedTest
  @CsvSource({"1125899906842624, 1.00 PiB would be live at line 3", "18446744073709551615, over 8 EiB would be live"})
  void aRequestThatNoDeviceCouldServeLeavesTheOtherSize(String bytes, String reason) throws IOException {
    Path log = Logs.write(folder, Logs.HEADER + Logs.row("allocate", 256, MIB, 0)
        + "1,09:00:00.0,allocate failure,(nil)," + bytes + ",0\n");
    JsonObject json = Run.of("size", log, "--json").json(0);
    assertEquals(MIB, json.get("poolBytes").getAsLong());
    assertTrue(json.get("neededBytes").isJsonNull());
    String out = Run.of("size", log).out();
    assertTrue(out.contains(reason), out);
  }

  private Path log(String steps) throws IOException {
    StringBuilder log = new StringBuilder(Logs.HEADER);
    for (String step : steps.split(" ")) {
      String action = step.charAt(1) == '+' ? "allocate" : step.charAt(1) == '-' ? "free" : "allocate failure";
      long mebibytes = Long.parseLong(step.substring(2));
      log.append("%c,09:00:00.0,%s,0x%x,%d,0\n".formatted(step.charAt(0), action, mebibytes, mebibytes * MIB));
    }
    return Logs.write(folder, log.toString());
  }
}
