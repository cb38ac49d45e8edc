package rmmrs.cli.log;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.params.provider.Arguments.arguments;
import static rmmrs.cli.log.Logs.HEADER;
import static rmmrs.cli.log.Logs.SAMPLE;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.io.Writer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import java.util.zip.GZIPOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

class LogReaderTest {
  private static final String ROW = "(?m)^(.*),(.*),(.*),(.*),(.*),(.*)$";
  private static final String LINE_4 = "4712,09:15:02.200000";
  private static final String SPARK = """
      25/01/31 09:15:01 INFO Executor: Starting executor ID 1 on host 10.0.0.7
      2025-01-31 09:15:01,250 INFO MemoryStore: Block b stored (estimated size 4.0 KiB, free 1.0 GiB)
      |user|action|size|
      [  4711][09:15:02:000317][error ] [A][Stream 0x2][Upstream 256B][FAILURE maximum pool size exceeded]
      """;
  private static final String EXECUTOR = SPARK + SAMPLE.replace(LINE_4, SPARK + LINE_4) + SPARK;
  private static final List<String> EVENTS = List.of(
      "0 ALLOCATE 1024 0x0",
      "100000 ALLOCATE 154389504 0x36970ed0",
      "200000 ALLOCATE 3072 0x2 of thread 4712",
      "300000 FAILURE 8388608 0x2 of thread 4712",
      "400000 FREE 3072 0x2 of thread 4712",
      "1500000 FREE 154389504 0x36970ed0");

  private record Result(List<String> events, String notes) {}

  @TempDir
  Path folder;

  static Stream<Arguments> savedForms() {
    return Stream.of(
        arguments("clean", SAMPLE, ""),
        arguments("CRLF", SAMPLE.replace("\n", "\r\n"), ""),
        arguments("CR", SAMPLE.replace("\n", "\r"), ""),
        arguments("semicolons", SAMPLE.replace(',', ';').replace('.', ','), ""),
        arguments("tabs", SAMPLE.replace(',', '\t'), ""),
        arguments("padding", SAMPLE.replace(",", " , "), ""),
        arguments("quotes", SAMPLE.replaceAll("[^,\n]+", "\"$0\""), ""),
        arguments("upper case", SAMPLE.toUpperCase(Locale.ROOT), ""),
        arguments("other columns", SAMPLE.replaceAll(ROW, "$5,\"a, b\",$6,$4,$3,$2,$1,"), ""),
        arguments("grep's colours", SAMPLE.replace("free", "\33[01;31m\33[Kfree\33[m\33[K"), ""),
        arguments("empty rows", SAMPLE.replace("\n", "\n,,,,,\n\n"), ""),
        arguments("grouped digits", SAMPLE.replace("154389504", "\"154,389,504\""), ""),
        arguments("decimals", SAMPLE.replace(",3072,", ",3072.00,"), ""),
        arguments("exact exponent", SAMPLE.replace("154389504", "1.54389504E+08"), ""),
        arguments("12-hour times", SAMPLE.replaceAll("09(:15:[\\d.]+)", "9$1 PM"), ""),
        arguments("dates", SAMPLE.replace("09:15", "2025-01-31T09:15"), ""),
        arguments("Excel's times", SAMPLE.replaceAll("09:(15:0\\d\\.\\d)0+", "$1"), ""),
        arguments("midnight", SAMPLE.replace("09:15:02", "23:59:59").replace("09:15:03", "00:00:00"), ""),
        arguments("Excel's hour", SAMPLE.replace("09:15:02", "59:59").replace("09:15:03", "00:00"), ""),
        arguments("title", "Tuesday's run,,,,,\n" + SAMPLE, "otherText"),
        arguments("stderr", SAMPLE.replace(LINE_4, "WARN \"no free, memory\n\tat a.B\n" + LINE_4), "otherText"),
        arguments("unfinished stderr", SAMPLE.replace(LINE_4, "Stage 1, 40% " + LINE_4), "otherText"),
        arguments("executor", EXECUTOR, "otherText"),
        arguments("header behind a progress bar", "[Stage 0:>   (0 + 8) / 8]" + SAMPLE, ""),
        arguments("kubectl --timestamps", prefixed("2025-01-31T09:15:02.123456789Z "), "otherText"),
        arguments("kubectl --prefix", prefixed("[pod/job-exec-1/executor] "), "otherText"),
        arguments("a node's pod log", prefixed("2025-01-31T09:15:02.1+01:00 stdout F "), "otherText"),
        arguments("Compose", prefixed("worker-1  | "), "otherText"),
        arguments("a logger's prefix", prefixed("2025-01-31 09:15:02,123 INFO out: "), "otherText"),
        arguments("Docker's JSON",
            EXECUTOR.replaceAll("(?m)^.+$", "{\"log\":\"$0\\\\n\",\"stream\":\"stdout\"}"), "otherText"),
        arguments("tail", "02.0,free,0x7f2c40000000,1024,0\n" + SAMPLE.replace(HEADER, ""), "otherText noHeader"),
        arguments("two headers", SAMPLE.replace(LINE_4, HEADER + LINE_4), "repeatedHeader"),
        arguments("no header", SAMPLE.replace(HEADER, ""), "noHeader"),
        arguments("no line end", SAMPLE.trim(), "noLineEnd"),
        arguments("crash", SAMPLE + "4711,09:15:04.000000,allocate,0x7f\nKilled\n", "otherText cutRow"),
        arguments("size 0", SAMPLE + "1,09:15:04.0,allocate,(nil),0,0\n1,09:15:04.0,free,(nil),0,0\n", "zeroSize"),
        arguments("stray free", SAMPLE + "1,09:15:04.0,free,0x100,8,0\n", "unmatchedFree"),
        arguments("other size", SAMPLE.replace("free,0x7f2c60000000,3072", "free,0x7f2c60000000,9"), "sizeMismatch"));
  }

  @ParameterizedTest(name = "{0}")
  @MethodSource("savedForms")
  void givesTheCleanResultAndSaysWhatItSkipped(String form, String text, String notes) throws IOException {
    assertEquals(new Result(EVENTS, notes), read(text));
  }

  @ParameterizedTest
  @ValueSource(strings = {"UTF-8", "UTF-16LE", "UTF-16BE"})
  void findsEncodingAndCompressionByContent(String charset) throws IOException {
    for (String mark : List.of("", "\ufeff")) {
      byte[] bytes = (mark + SAMPLE).getBytes(charset);
      assertEquals(new Result(EVENTS, ""), read(bytes));
      assertEquals(new Result(EVENTS, ""), read(gzip(bytes)));
    }
  }

  static Stream<Arguments> damagedForms() {
    return Stream.of(
        arguments(SAMPLE.replace("154389504", "1.54E+08"), "line 3: the size '1.54E+08' has been rounded"),
        arguments(SAMPLE.replace("154389504", "154,389,504"), "line 3: the row has 8 fields"),
        arguments(SAMPLE.replace(",1024,", ",512.000,"), "line 2: the size '512.000' may have decimals"),
        arguments(SAMPLE.replace(",1024,", ",-1024,"), "line 2: the size '-1024' is not a whole number"),
        arguments(SAMPLE.replace(",1024,", ",,"), "line 2: the size is missing"),
        arguments(SAMPLE.replace(",1024,", "," + "9".repeat(20) + ","), "is too large"),
        arguments(SAMPLE.replace(",1024,", "," + Long.MAX_VALUE + ","), "line 2: the live allocations add up"),
        arguments(SAMPLE.replace("0x7f2c40000000", "1.4E+14"), "line 2: the pointer '1.4E+14'"),
        arguments(SAMPLE.replace("0x7f2c40000000", "(nil)"), "line 2: an allocation of 1024 bytes has a null"),
        arguments(SAMPLE.replace("free", "release"), "line 6: the action 'release'"),
        arguments(SAMPLE.replace("00,1024,0\n", "\n"), "line 2: the row"),
        arguments(SAMPLE.replace("Stream", "Size"), "line 1: the header has two size columns"),
        arguments(SAMPLE.replace("Size", "Size (MiB)"), "line 1: the header"),
        arguments(SAMPLE + "x".repeat(LogLines.LONGEST_LINE + 1), "line 8: longer than the limit of 1,048,576"),
        arguments(SPARK.lines().findFirst().orElseThrow(), "spark.rapids.memory.gpu.debug=STDOUT"),
        arguments(prefixed("[pod/a/executor] ") + prefixed("[pod/b/executor] "),
            "line 25: the file mixes the rows of '[pod/a/executor]' and '[pod/b/executor]'"),
        arguments(SAMPLE.replace("0x7f2c40000000", "0x7f" + SPARK + "2c40000000"), "line 2: the row"),
        arguments("name,age\nAda,36\n", "is not an RMM allocation log"),
        arguments("PK\3\4", "is a zip archive or a workbook"),
        arguments("", "is empty"));
  }

  @ParameterizedTest(name = "{1}")
  @MethodSource("damagedForms")
  void namesTheLineAndTheCause(String text, String cause) {
    String message = assertThrows(FileFailure.class, () -> read(text)).getMessage();
    assertTrue(message.contains(cause), message);
  }

  @ParameterizedTest
  @ValueSource(strings = {"$1,$2,$3,$4,$5,$6", "$1,$2,$3,$4,$6,$5", "$1,$2,$3,$5,$6,$4", "$1,$2,$4,$5,$6,$3"})
  void aCutAtAnyByteNeverChangesAnEvent(String order) throws IOException {
    String text = SAMPLE.replace("1024,0", "1024,0x1").replaceAll(ROW, order);
    List<String> whole = read(text).events;
    for (int length = HEADER.length(); length < text.length(); length++) {
      String cut = text.substring(0, length);
      Result result = read(cut);
      assertEquals(whole.subList(0, result.events.size()), result.events, cut);
      assertTrue(result.events.size() >= cut.chars().filter(c -> c == '\n').count() - 1, cut);
      assertEquals(cut.endsWith("\n"), result.notes.isEmpty(), cut);
    }
  }

  @Test
  void anOpenLastRowOnStreamZeroIsKeptOnlyIfThereIsNoOtherStream() throws IOException {
    String last = "1,09:15:04.0,allocate,0x200,8,0";
    assertEquals("noLineEnd", read(HEADER + Logs.row("allocate", 256, 8, 0) + last).notes);
    assertEquals(new Result(EVENTS, "cutRow"), read(SAMPLE + last));
  }

  @Test
  void readsWhatThereIsOfACutGzip() throws IOException {
    byte[] packed = gzip(SAMPLE.getBytes(UTF_8));
    Result result = read(Arrays.copyOf(packed, packed.length - 16));
    assertTrue(result.events.size() >= 3 && result.notes.contains("cutGzip"), result.toString());
    assertEquals(EVENTS.subList(0, result.events.size()), result.events);
  }

  @Test
  void refusesAGzipWithAWrongChecksum() throws IOException {
    byte[] packed = gzip(SAMPLE.getBytes(UTF_8));
    packed[packed.length - 6] ^= 1;
    assertTrue(assertThrows(FileFailure.class, () -> read(packed)).getMessage().contains("Corrupt GZIP"));
  }

  @Test
  void anAddressThatIsAllocatedAgainWasFreed() throws IOException {
    assertEquals(new Result(List.of("0 ALLOCATE 10 0x0", "0 FREE 10 0x0", "0 ALLOCATE 20 0x0"), "missingFree"),
        read(HEADER + Logs.row("allocate", 256, 10, 0) + Logs.row("allocate", 256, 20, 0)));
  }

  @Test
  void timeNeverRunsBackwards() throws IOException {
    Result result = read(HEADER + Stream.of("02:59:58", "02:59:59", "02:59:58.9", "02:00:00", "####", "02:00:02")
        .map(time -> "1," + time + ",allocate failure,(nil),1,0\n").collect(Collectors.joining()));
    assertEquals(List.of(0L, 1L, 1L, 1L, 1L, 3L),
        result.events.stream().map(event -> Long.parseLong(event.split(" ")[0]) / 1_000_000).toList());
    assertEquals("unreadableTime clockSteppedBack", result.notes);
  }

  @Test
  void laterPassesIgnoreNewRowsButNoticeARewrite() throws IOException {
    LogFile log = new LogFile(Logs.write(folder, SAMPLE), new PrintWriter(Writer.nullWriter()));
    log.survey(event -> { });
    Logs.write(folder, SAMPLE + Logs.row("allocate", 256, 10, 0));
    assertEquals(EVENTS.size(), log.survey(event -> { }).events());
    Logs.write(folder, HEADER);
    assertTrue(assertThrows(FileFailure.class, () -> log.survey(event -> { })).getMessage().contains("rewritten"));
  }

  @Test
  void progressSpeaksOnlyAfterAWhile() {
    StringWriter err = new StringWriter();
    AtomicLong clock = new AtomicLong();
    Progress progress = new Progress(new PrintWriter(err), "Reading", clock::get);
    progress.update(10, 1, 100);
    clock.set(3_000_000_000L);
    progress.update(5000, 25, 100);
    progress.update(6000, 30, 100);
    assertEquals("Reading: 5,000 lines (25%)", err.toString().trim());
  }

  @Test
  void readsTheFirstFormOfRmmsLog() throws IOException {
    String log = """
        Event Type,Device ID,Address,Stream,Size (bytes),Free Memory,Total Memory,Current Allocs,\
        Start,End,Elapsed,Location
        Alloc,0,0x7f00a000,0,4096,0,0,1,9e-05,0.0001,1e-05,job.cu:10
        Alloc,0,0x7f00b000,0x55d0,8192,0,0,2,1.50009,1.6,0.1,/a,b/job.cu:11
        Free,0,0x7f00a000,0,0,0,0,1,2.00009,2.1,0.1,job.cu:20
        Realloc,0,0x7f00b000,0x55d0,100,0,0,1,90000.00009,90001,1,job.cu:21
        """;
    Result expected = new Result(List.of("0 ALLOCATE 4096 0x0", "1500000 ALLOCATE 8192 0x55d0", "2000000 FREE 4096 0x0",
        "90000000000 FREE 8192 0x55d0", "90000000000 ALLOCATE 100 0x55d0"), "");
    assertEquals(expected, read(log));
    assertEquals(expected, read(log.replace(',', ';').replace('.', ',').replace("\n", "\r\n")));
    assertEquals("unmatchedFree", read(log + "Free,0,0x7f00c000,0,0,0,0,1,90002,90002,0,job.cu:22\n").notes);
  }

  @Test
  void readsMicrosecondsAfterAColon() throws IOException {
    assertEquals(new Result(EVENTS, ""), read(SAMPLE.replaceAll("(:\\d\\d)\\.", "$1:")));
  }

  @Test
  void aFailureMayBeOfAnySize() throws IOException {
    assertEquals("300000 FAILURE " + Long.MAX_VALUE + " 0x2 of thread 4712",
        read(SAMPLE.replace("8388608", "18446744073709551615")).events.get(3));
  }

  private static String prefixed(String prefix) {
    return EXECUTOR.replaceAll("(?m)^", prefix);
  }

  private Result read(String text) throws IOException {
    return read(text.getBytes(UTF_8));
  }

  private Result read(byte[] bytes) throws IOException {
    List<String> events = new ArrayList<>();
    LogSummary summary = new LogFile(Files.write(folder.resolve("log"), bytes), new PrintWriter(Writer.nullWriter()))
        .survey(e -> events.add(e.micros + " " + e.action + " " + e.allocation.size + " "
            + e.allocation.stream.name()));
    return new Result(events, Arrays.stream(summary.notes.toJson())
        .map(note -> (String) ((Map<?, ?>) note).get("kind")).collect(Collectors.joining(" ")));
  }

  private static byte[] gzip(byte[] bytes) throws IOException {
    ByteArrayOutputStream packed = new ByteArrayOutputStream();
    try (GZIPOutputStream out = new GZIPOutputStream(packed)) {
      out.write(bytes);
    }
    return packed.toByteArray();
  }
}
