package rmmrs.cli.report;

import static ai.rapids.cudf.RmmByteSize.format;

import java.util.Collection;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.LogStream;
import rmmrs.cli.log.Refusal;
import rmmrs.cli.log.Refusals;
import rmmrs.cli.log.Text;

/** The refusal that a report opens with, and who held the memory at its last attempt. */
public final class Cause {
  private static final int HOLDERS_IN_A_LINE = 3;

  /** A thread or a stream, with the live blocks that it allocated. */
  static final class Holder<K> {
    final K key;
    final int allocations;
    final long bytes;

    Holder(K key, List<Allocation> blocks) {
      this.key = key;
      allocations = blocks.size();
      bytes = blocks.stream().mapToLong(block -> block.size).sum();
    }
  }

  final Refusal refusal;
  final LiveSet live;
  final List<Allocation> oldest;
  /** Most bytes first. */
  final List<Holder<Long>> threads;
  final List<Holder<LogStream>> streams;
  /** By all threads, from the last attempt to the end of the log. */
  final long laterAllocations;

  private final Refusals refusals;

  Cause(Refusal refusal, Refusals refusals, Collection<Allocation> blocks, long laterAllocations) {
    this.refusal = refusal;
    this.refusals = refusals;
    this.laterAllocations = laterAllocations;
    live = new LiveSet(blocks);
    List<Allocation> byAge =
        blocks.stream().sorted(Comparator.comparingLong(block -> block.line)).collect(Collectors.toList());
    oldest = byAge.stream().limit(Analysis.LISTED).collect(Collectors.toList());
    threads = holders(byAge, block -> block.thread);
    streams = holders(byAge, block -> block.stream);
  }

  /** The whole account for a console, as labels and their text. */
  public Map<String, String> lines() {
    Map<String, String> lines = new LinkedHashMap<>();
    lines.put("Failure", verdict());
    lines.put("Request", request());
    lines.put("Afterwards", afterwards());
    lines.put("Live then", liveThen());
    if (live.allocations > 0) {
      lines.put("By thread", brief(threads, String::valueOf));
      lines.put("By stream", brief(streams, LogStream::name));
      lines.put("Largest block", describe(live.largest.get(0)));
      lines.put("Oldest block", describe(oldest.get(0)));
    }
    lines.put("Refused", refusals.sentence());
    return lines;
  }

  String verdict() {
    String size = format(refusal.lastAttempt.size);
    switch (refusal.outcome()) {
      case THREAD_STOPPED:
        return "A request for " + size + " was never served, and is the likeliest to have ended the job";
      case THREAD_WENT_ON:
        return "A request for " + size + " was never served, but its thread went on, so the job may have survived";
      default:
        return "Every refused request was served later; the longest wait was for " + size;
    }
  }

  String request() {
    Allocation last = refusal.lastAttempt;
    return Text.exactBytes(last.size) + origin(last) + (refusal.attempts == 1 ? ""
        : ", the last of " + Text.count(refusal.attempts) + " attempts from line " + refusal.firstAttempt.line);
  }

  String afterwards() {
    if (refusal.servedBy != null) {
      return "The thread got that size at line " + refusal.servedBy.line + ", "
          + Text.time(refusal.waitMicros()) + " after its first attempt";
    }
    return (refusal.outcome() == Refusal.Outcome.THREAD_STOPPED ? "The thread allocated nothing more"
        : "The thread allocated only other sizes") + ", and the log has "
        + Text.count(laterAllocations, "more allocation");
  }

  String liveThen() {
    return Text.exactBytes(live.bytes) + " in " + Text.count(live.allocations, "allocation");
  }

  private static String describe(Allocation block) {
    return format(block.size) + origin(block);
  }

  private static String origin(Allocation block) {
    return " by thread " + block.thread + " on stream " + Text.hex(block.stream.handle) + ", "
        + Text.time(block.micros) + " into the log (line " + block.line + ")";
  }

  private static <K> String brief(List<Holder<K>> holders, Function<K, String> name) {
    return holders.stream().limit(HOLDERS_IN_A_LINE).map(it -> name.apply(it.key) + " held " + format(it.bytes))
        .collect(Collectors.joining(", "))
        + (holders.size() > HOLDERS_IN_A_LINE ? ", and " + (holders.size() - HOLDERS_IN_A_LINE) + " more" : "");
  }

  private static <K> List<Holder<K>> holders(List<Allocation> blocks, Function<Allocation, K> key) {
    return blocks.stream().collect(Collectors.groupingBy(key, LinkedHashMap::new, Collectors.toList()))
        .entrySet().stream().map(group -> new Holder<>(group.getKey(), group.getValue()))
        .sorted(Comparator.comparingLong(holder -> -holder.bytes)).collect(Collectors.toList());
  }
}
