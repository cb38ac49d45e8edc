package rmmrs.cli.log;

import java.io.IOException;
import java.nio.file.Path;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import rmmrs.cli.log.Notes.Kind;

/** One pass over a log that pairs each free with its allocation. It keeps only what is live. */
public final class LogReader implements Events, AutoCloseable {
  public final LogSummary summary = new LogSummary();

  private final Path file;
  private final LogSummary expected;
  private final LogLines lines;
  private final RowReader rows;
  private final Map<Long, Allocation> live = new HashMap<>();
  private final Map<Long, LogStream> streamsByHandle = new HashMap<>();
  private final Map<Long, LogStream> streamsByThread = new HashMap<>();
  /** An allocation that waits behind the free which it implies. */
  private Row deferred;
  private boolean finished;

  /** Given the summary of an earlier pass, this one stops at the same event and must agree with it. */
  LogReader(Path file, LogSummary expected, Progress progress) {
    this.file = file;
    this.expected = expected;
    try {
      lines = new LogLines(file, progress);
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    }
    rows = new RowReader(file, lines, summary.notes);
  }

  @Override
  public Event next() {
    try {
      while (!finished && (expected == null || summary.events() < expected.events())) {
        Row row = deferred != null ? deferred : rows.next();
        deferred = null;
        finished = row == null;
        Event event = finished ? null : apply(row);
        if (event != null) {
          summary.add(event);
          requireUnchanged(false);
          return event;
        }
      }
      requireUnchanged(true);
      return null;
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    } catch (ArithmeticException e) {
      throw FileFailure.atLine(file, lines.number(), "the live allocations add up to more than 8 EiB");
    }
  }

  /** What is allocated after the last event returned, in no order. */
  public Collection<Allocation> live() {
    return live.values();
  }

  @Override
  public void close() {
    try {
      lines.close();
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    }
  }

  private void requireUnchanged(boolean atEnd) {
    if (expected != null && (summary.streams > expected.streams || summary.peakBytes > expected.peakBytes
        || atEnd && (summary.events() != expected.events() || summary.liveBytes != expected.liveBytes))) {
      throw new FileFailure(file, "was rewritten while it was being read");
    }
  }

  private Event apply(Row row) {
    if (row.openColumn != null) {
      if (!isWhole(row)) {
        return skip(Kind.CUT_ROW, row);
      }
      summary.notes.add(Kind.NO_LINE_END, row.line, row.text);
      row.openColumn = null;
    }
    if (row.action == Action.FAILURE) {
      return new Event(Action.FAILURE, new Allocation(row, stream(row)), row.micros, row.thread);
    }
    Allocation previous = row.size == 0 && row.action == Action.ALLOCATE ? null : live.remove(row.pointer);
    if (previous != null) {
      deferred = row.action == Action.ALLOCATE ? row : null;
      if (row.action == Action.ALLOCATE && !row.isReallocation) {
        summary.notes.add(Kind.MISSING_FREE, row.line, row.text);
      } else if (row.action == Action.FREE && row.size != previous.size && !row.lacksSize) {
        summary.notes.add(Kind.SIZE_MISMATCH, row.line, row.text);
      }
      return new Event(Action.FREE, previous, row.micros, row.thread);
    }
    if (row.size == 0 || row.action == Action.FREE) {
      return skip(row.size == 0 && !(row.lacksSize && row.pointer != 0) ? Kind.ZERO_SIZE : Kind.UNMATCHED_FREE, row);
    }
    Allocation allocation = new Allocation(row, stream(row));
    live.put(row.pointer, allocation);
    return new Event(Action.ALLOCATE, allocation, row.micros, row.thread);
  }

  /** Editors drop the last line end and crashes cut anywhere, so only earlier rows can vouch for a last field. */
  private boolean isWhole(Row row) {
    Allocation freed = row.action == Action.FREE ? live.get(row.pointer) : null;
    if (freed != null && freed.size == row.size && freed.stream.handle == row.stream) {
      return true;
    }
    switch (row.openColumn) {
      case STREAM:
        boolean known = row.stream == LogStream.PER_THREAD
            ? !streamsByThread.isEmpty() : streamsByHandle.containsKey(row.stream);
        return known && !startsAnotherStream(row.stream);
      case THREAD:
        return row.stream != LogStream.PER_THREAD || streamsByThread.containsKey(row.thread);
      case ACTION:
      case TIME:
        return true;
      default:
        return false;
    }
  }

  private boolean startsAnotherStream(long handle) {
    // RMM writes handle 0 as "0", which starts every other one.
    String start = handle == 0 ? "0" : Text.hex(handle);
    return handle == 0 && !streamsByThread.isEmpty()
        || streamsByHandle.keySet().stream().anyMatch(other -> other != handle && Text.hex(other).startsWith(start));
  }

  private Event skip(Kind kind, Row row) {
    summary.notes.add(kind, row.line, row.text);
    return null;
  }

  private LogStream stream(Row row) {
    boolean perThread = row.stream == LogStream.PER_THREAD;
    return (perThread ? streamsByThread : streamsByHandle).computeIfAbsent(
        perThread ? row.thread : row.stream, unused -> new LogStream(summary.streams++, row.stream, row.thread));
  }
}
