package rmmrs.cli.report;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import rmmrs.cli.Run;

class DumpTest {
  private static final String DUMP = """
      [native] 100
      [plain];a.Job.run(Job.java:3);a.Cache.<init>(Cache.java:7);ai.rapids.cudf.Rmm.alloc(Rmm.java:1);[task: 1 2] 200
      [plain];a.Job.run(Job.java:3);a.Cache.<init>(Cache.java:7);ai.rapids.cudf.Rmm.alloc(Rmm.java:1);[estimated] 400
      [spillable];[no call site];[task: "><script>é%s</script>] 300
      """;

  @TempDir
  Path folder;

  @Test
  void addsUpUsesCallSitesAndTasks() throws IOException {
    JsonObject json = report(DUMP.getBytes(StandardCharsets.UTF_8)).json(0);
    assertEquals(List.of(1000L, 400L),
        List.of(json.get("liveBytes").getAsLong(), json.get("estimatedBytes").getAsLong()));
    assertEquals(JsonParser.parseString("{plain: 600, pinned: 0, spillable: 300, native: 100}"), json.get("uses"));
    assertEquals(JsonParser.parseString("[{name: 'a.Cache.<init>(Cache.java:7)', bytes: 600, estimatedBytes: 400},"
        + "{name: '[no call site]', bytes: 300, estimatedBytes: 0},"
        + "{name: '[native]', bytes: 100, estimatedBytes: 0}]"),
        json.get("callSites"));
    assertEquals(JsonParser.parseString("{name: '1 2', bytes: 200, estimatedBytes: 0}"),
        json.getAsJsonArray("tasks").get(1));
  }

  @Test
  void framesAreAsWideAsTheirBytesAndNamesStayText() throws IOException {
    report(DUMP.getBytes(StandardCharsets.UTF_8)).json(0);
    String html = page();
    assertTrue(html.contains("left:0.000%;width:60.000%;top:57px\""
        + " title=\"a.Cache.&lt;init&gt;(Cache.java:7)\n~600 B, 60.0%"
        + "\">Cache.&lt;init&gt;(Cache.java:7) <b>~600 B</b>"), html);
    assertTrue(html.contains("left:60.000%;width:30.000%;top:19px\" title=\"[spillable]"), html);
    assertTrue(html.contains("[task: &quot;&gt;&lt;script&gt;é%s&lt;/script&gt;]"), html);
    assertFalse(html.matches("(?s).*(<script|src=|href=|url\\(|@import|NaN).*"));
  }

  @Test
  void aDumpAsEditorsAndShellsSaveItGivesTheSamePage() throws IOException {
    report(DUMP.getBytes(StandardCharsets.UTF_8)).json(0);
    String clean = page();
    for (byte[] saved : List.of(("\ufeff\r\n" + DUMP.replace("\n", " \r\n\r\n")).getBytes(StandardCharsets.UTF_8),
        DUMP.strip().getBytes(StandardCharsets.UTF_16))) {
      report(saved).json(0);
      assertEquals(clean, page());
    }
  }

  @Test
  void aDeepStackIsFoldedAndAnEmptyDumpGetsAPage() throws IOException {
    report(("[plain]" + ";a.B.c".repeat(100_000) + " 1\n").getBytes(StandardCharsets.UTF_8)).json(0);
    assertTrue(page().contains("99992 frames") && page().split("top:").length < 20);
    report(new byte[0]).json(0);
    assertTrue(page().contains("Nothing was live"));
  }

  @Test
  void aDamagedLineIsNamed() throws IOException {
    report((DUMP + "[plain];a.Job.ru").getBytes(StandardCharsets.UTF_8))
        .assertRefused(3, "line 5: '[plain];a.Job.ru' does not end in a number of bytes");
    report("[plain] 999999999999999999\n".repeat(10).getBytes(StandardCharsets.UTF_8)).assertRefused(3, "8 EiB");
  }

  private Run report(byte[] dump) throws IOException {
    Path file = Files.write(folder.resolve("live.collapsed"), dump);
    return Run.of("report", file, "-o", folder.resolve("page.html"), "--json");
  }

  private String page() throws IOException {
    return Files.readString(folder.resolve("page.html"));
  }
}
