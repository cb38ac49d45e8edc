package rmmrs.cli.report;

import java.util.Map;
import java.util.stream.IntStream;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.Json;
import rmmrs.cli.log.LogStream;
import rmmrs.cli.log.Text;

/** An {@link Analysis} for programs: all of the page but its plot. */
public final class ReportJson {
  private ReportJson() {}

  /** Returns each key followed by its value. */
  public static Object[] of(Analysis analysis) {
    Object[] failures = analysis.firstFailures.stream()
        .map(failure -> Json.with(request(failure.request), "liveBytes", failure.liveBytes)).toArray();
    long[] counts = analysis.sizeCounts;
    Object[] sizes = IntStream.range(0, counts.length).filter(power -> counts[power] > 0).mapToObj(power ->
        Json.object("minBytes", 1L << power, "maxBytes", (2L << power) - 1, "allocations", counts[power])).toArray();
    return new Object[] {"atPeak", liveSet(analysis.atPeak), "neverFreed", liveSet(analysis.neverFreed),
      "firstFailures", failures, "sizes", sizes, "streams", analysis.streams.stream().map(ReportJson::usage).toArray()};
  }

  private static Object liveSet(LiveSet set) {
    return Json.object("allocations", set.allocations, "bytes", set.bytes, "largest",
        set.largest.stream().map(block -> Json.with(request(block), "pointer", Text.hex(block.pointer))).toArray());
  }

  private static Object usage(StreamUsage usage) {
    return Json.with(stream(usage.stream), "allocations", usage.allocations, "failures", usage.failures,
        "peakBytes", usage.peakBytes, "atPeakBytes", usage.bytesAtLogPeak, "neverFreedBytes", usage.liveBytes);
  }

  private static Map<String, Object> request(Allocation block) {
    return Json.with(stream(block.stream), "line", block.line, "micros", block.micros, "bytes", block.size);
  }

  private static Map<String, Object> stream(LogStream stream) {
    return Json.object("stream", Text.hex(stream.handle),
        "thread", stream.handle == LogStream.PER_THREAD ? Long.valueOf(stream.thread) : null);
  }
}
