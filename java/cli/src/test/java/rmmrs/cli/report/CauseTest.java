package rmmrs.cli.report;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonArray;
import com.google.gson.JsonObject;
import com.google.gson.JsonParser;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import rmmrs.cli.Run;
import rmmrs.cli.log.Logs;

class CauseTest {
  /** Thread 1 spills and is served, thread 2 is refused twice and unwinds, and thread 3 splits its request. */
  private static final String JOB = Logs.HEADER + """
      1,09:00:00.0,allocate,0x100,100,0xa0
      2,09:00:01.0,allocate,0x200,700,0xb0
      1,09:00:02.0,allocate,0x300,400,0xb0
      1,09:00:03.0,allocate failure,(nil),300,0xa0
      1,09:00:04.0,free,0x300,400,0xb0
      1,09:00:05.0,allocate,0x300,300,0xb0
      2,09:00:06.0,allocate failure,(nil),900,0xb0
      2,09:00:07.0,allocate failure,(nil),900,0xb0
      2,09:00:08.0,free,0x200,700,0xb0
      3,09:00:09.0,allocate failure,(nil),1800,0xc0
      3,09:00:10.0,allocate,0x200,900,0xc0
      """;

  @TempDir
  Path folder;

  @Test
  void leadsWithTheRefusalThatItsThreadDidNotSurvive() throws IOException {
    JsonObject json = report(Logs.write(folder, JOB), "--json").json(0);
    assertEquals("cause", json.keySet().iterator().next());
    JsonObject cause = json.getAsJsonObject("cause");
    assertEquals(List.of("3", "7", "2"), column(cause.remove("largest").getAsJsonArray(), "line"));
    assertEquals(List.of("1", "2", "1"), column(cause.remove("oldest").getAsJsonArray(), "thread"));
    assertEquals(JsonParser.parseString("""
        {stream: '0xb0', thread: 2, line: 9, micros: 7000000, bytes: 900, outcome: threadStopped, attempts: 2,
         firstLine: 8, servedLine: null, liveBytes: 1100, laterAllocations: 1, liveAllocations: 3,
         threads: [{thread: 2, allocations: 1, bytes: 700}, {thread: 1, allocations: 2, bytes: 400}],
         streams: [{stream: '0xb0', thread: null, allocations: 2, bytes: 1000},
                   {stream: '0xa0', thread: null, allocations: 1, bytes: 100}]}"""), cause);
    JsonObject refusals = json.getAsJsonObject("refusals");
    assertEquals(List.of("threadStopped", "threadWentOn"),
        column(refusals.remove("unserved").getAsJsonArray(), "outcome"));
    assertEquals(JsonParser.parseString("{requests: 3, served: 1, neverServed: 2}"), refusals);
  }

  @Test
  void theConsoleAndThePageOpenWithIt() throws IOException {
    String out = report(Logs.write(folder, JOB)).out();
    assertTrue(out.matches("(?s)Failure +A request for 900 B was never served.*by thread 2 on stream 0xb0, 7.000 s.*"
        + "By thread +2 held 700 B, 1 held 400 B.*Oldest block +100 B by thread 1.*"), out);
    String html = page();
    assertTrue(html.contains("</h1>\n<div class=\"cause unserved\">\n<h2>A request for 900 B was never"), html);
    assertTrue(html.contains("<td>2</td><td>700 B</td><td>63.6%</td><td>1</td>"), html);
    assertTrue(html.contains("<td>1</td><td>0xa0</td><td>100 B</td><td>7.000 s</td><td>2</td>"), html);
  }

  @Test
  void aRequestThatIsHalvedUntilItsThreadGivesUpEndsWithTheSmallest() throws IOException {
    String log = Logs.HEADER + Logs.row("allocate failure", 0, 400, 0) + Logs.row("allocate failure", 0, 200, 0);
    JsonObject cause = report(Logs.write(folder, log), "--json").json(0).getAsJsonObject("cause");
    assertEquals(200, cause.get("bytes").getAsLong());
  }

  @Test
  void aSparkJobThatSpilledIsNotSaidToHaveDied() throws IOException {
    JsonObject json = report(Logs.trace("spark-sql-tight"), "--json").json(0);
    assertEquals(620, json.getAsJsonObject("log").get("failures").getAsLong());
    assertEquals(JsonParser.parseString("{requests: 45, served: 45, neverServed: 0, unserved: []}"),
        json.get("refusals"));
    JsonObject cause = json.getAsJsonObject("cause");
    assertEquals("served", cause.get("outcome").getAsString());
    assertEquals(22657, cause.get("servedLine").getAsLong());
    assertTrue(page().contains("<div class=\"cause\">\n<h2>Every refused request was served later"));
  }

  @Test
  void aLogWithoutFailuresHasNoCause() throws IOException {
    JsonObject json = report(Logs.write(folder, Logs.HEADER + Logs.row("allocate", 256, 8, 0)), "--json").json(0);
    assertTrue(json.get("cause").isJsonNull() && json.get("refusals").isJsonNull());
    assertFalse(page().contains("class=\"cause"));
  }

  private static List<String> column(JsonArray rows, String key) {
    return rows.asList().stream().map(row -> row.getAsJsonObject().get(key).getAsString()).toList();
  }

  private Run report(Path log) {
    return Run.of("report", log, "-o", folder.resolve("page.html"));
  }

  private Run report(Path log, String option) {
    return Run.of("report", log, "-o", folder.resolve("page.html"), option);
  }

  private String page() throws IOException {
    return Files.readString(folder.resolve("page.html"));
  }
}
