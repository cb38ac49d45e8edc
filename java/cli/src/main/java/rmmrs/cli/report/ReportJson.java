package rmmrs.cli.report;

import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.IntStream;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.Json;
import rmmrs.cli.log.LogStream;
import rmmrs.cli.log.Refusal;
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

  /** Returns the keys that a report opens with, each followed by its value. */
  public static Object[] ofRefusals(Analysis analysis) {
    if (analysis.cause == null) {
      return new Object[] {"cause", null, "refusals", null};
    }
    return new Object[] {"cause", cause(analysis.cause), "refusals",
      Json.with(analysis.refusals.toJson(), "unserved", listed(analysis.neverServed, ReportJson::refusal))};
  }

  private static Object cause(Cause cause) {
    return Json.with(refusal(cause.refusal), "laterAllocations", cause.laterAllocations,
        "liveAllocations", cause.live.allocations,
        "threads", listed(cause.threads, holder -> held(Json.object("thread", holder.key), holder)),
        "streams", listed(cause.streams, holder -> held(stream(holder.key), holder)),
        "largest", listed(cause.live.largest, ReportJson::heldBlock),
        "oldest", listed(cause.oldest, ReportJson::heldBlock));
  }

  private static Map<String, Object> refusal(Refusal refusal) {
    return Json.with(request(refusal.lastAttempt), "thread", refusal.lastAttempt.thread,
        "outcome", refusal.outcome().key, "attempts", refusal.attempts, "firstLine", refusal.firstAttempt.line,
        "servedLine", refusal.servedBy == null ? null : Long.valueOf(refusal.servedBy.line),
        "liveBytes", refusal.liveBytes);
  }

  private static Object held(Map<String, Object> owner, Cause.Holder<?> holder) {
    return Json.with(owner, "allocations", holder.allocations, "bytes", holder.bytes);
  }

  private static Object heldBlock(Allocation block) {
    return Json.with(request(block), "thread", block.thread, "pointer", Text.hex(block.pointer));
  }

  private static <T> Object[] listed(List<T> rows, Function<T, Object> toJson) {
    return rows.stream().limit(Analysis.LISTED).map(toJson).toArray();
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
