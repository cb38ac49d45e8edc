package rmmrs.cli.report;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.List;
import rmmrs.cli.log.Action;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.Event;
import rmmrs.cli.log.LogFile;
import rmmrs.cli.log.LogReader;
import rmmrs.cli.log.LogStream;
import rmmrs.cli.log.LogSummary;
import rmmrs.cli.log.Refusal;
import rmmrs.cli.log.Refusals;

/** All that a report shows. The first pass finds the peak and the scales, and the second draws to them. */
public final class Analysis {
  /** How many rows a list has at most. */
  static final int LISTED = 20;
  /** As many as colours can tell apart. With more streams, the last band holds the rest. */
  static final int MOST_BANDS = 10;

  /** A failed allocation of the log. */
  static final class Failure {
    final Allocation request;
    final long liveBytes;

    Failure(Allocation request, long liveBytes) {
      this.request = request;
      this.liveBytes = liveBytes;
    }
  }

  public final LogSummary summary;
  /** Highest peak first. */
  final List<StreamUsage> streams;
  final int bands;
  final Timeline byTime;
  final Timeline byEvent;
  /** Index i counts the allocations of at least 2^i bytes and under twice that. */
  final long[] sizeCounts = new long[Long.SIZE - 1];
  final List<Failure> firstFailures = new ArrayList<>();
  LiveSet atPeak = new LiveSet(Collections.emptyList());
  public LiveSet neverFreed;
  final Refusals refusals = new Refusals();
  final List<Refusal> neverServed;
  /** Null if the log has no failure. */
  public Cause cause;

  private final List<StreamUsage> streamsByIndex = new ArrayList<>();

  public Analysis(LogFile log) {
    summary = log.survey(this::count);
    streams = new ArrayList<>(streamsByIndex);
    streams.sort(Comparator.comparingLong(usage -> -usage.peakBytes));
    bands = Math.min(streams.size(), MOST_BANDS);
    for (int rank = 0; rank < streams.size(); rank++) {
      streams.get(rank).band = Math.min(rank, bands - 1);
    }
    byTime = new Timeline(summary.durationMicros, bands);
    byEvent = new Timeline(summary.events(), bands);
    neverServed = refusals.neverServed();
    trace(log, neverServed.isEmpty() ? refusals.longestWait : neverServed.get(0));
  }

  boolean isShared(int band) {
    return band == MOST_BANDS - 1 && streams.size() > MOST_BANDS;
  }

  StreamUsage usage(LogStream stream) {
    return streamsByIndex.get(stream.index);
  }

  private void count(Event event) {
    Allocation allocation = event.allocation;
    if (allocation.stream.index == streamsByIndex.size()) {
      streamsByIndex.add(new StreamUsage(allocation.stream));
    }
    usage(allocation.stream).add(event);
    refusals.add(event);
    if (event.action == Action.ALLOCATE) {
      sizeCounts[Long.SIZE - 1 - Long.numberOfLeadingZeros(allocation.size)]++;
    }
  }

  private void trace(LogFile log, Refusal leading) {
    try (LogReader reader = log.open("Plotting")) {
      for (Event event = reader.next(); event != null; event = reader.next()) {
        int band = usage(event.allocation.stream).band;
        byTime.add(event.micros, band, event);
        byEvent.add(reader.summary.events() - 1, band, event);
        if (leading != null && event.action == Action.FAILURE && event.allocation.line == leading.lastAttempt.line) {
          cause = new Cause(leading, refusals, reader.live(), summary.allocations - reader.summary.allocations);
        }
        if (event.action == Action.FAILURE && firstFailures.size() < LISTED) {
          firstFailures.add(new Failure(event.allocation, reader.summary.liveBytes));
        } else if (event.action == Action.ALLOCATE && event.allocation.line == summary.peakAllocation.line) {
          atPeak = new LiveSet(reader.live());
          reader.live().forEach(allocation -> usage(allocation.stream).bytesAtLogPeak += allocation.size);
        }
      }
      neverFreed = new LiveSet(reader.live());
    }
    byTime.finish();
    byEvent.finish();
  }
}
