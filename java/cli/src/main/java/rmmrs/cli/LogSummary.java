package rmmrs.cli;

import com.google.gson.JsonObject;

/** The totals of a log, as far as it has been read. */
final class LogSummary {
  static final long ALIGNMENT = 256;

  final Notes notes = new Notes();
  long allocations;
  long frees;
  long failures;
  int streams;
  long durationMicros;
  long liveBytes;
  long peakBytes;
  /** The allocation that first reached the peak, or null. */
  Allocation peakAllocation;
  /** The peak with sizes as a pool consumes them: no smaller pool can carry the log. */
  long alignedPeakBytes;
  private long alignedLiveBytes;

  /** Throws {@link ArithmeticException} if the live bytes do not fit a long. */
  void add(Event event) {
    long size = event.allocation.size;
    durationMicros = event.micros;
    if (event.action == Action.FAILURE) {
      failures++;
    } else if (event.action == Action.FREE) {
      frees++;
      liveBytes -= size;
      alignedLiveBytes -= align(size);
    } else {
      allocations++;
      alignedLiveBytes = Math.addExact(alignedLiveBytes, align(size));
      alignedPeakBytes = Math.max(alignedPeakBytes, alignedLiveBytes);
      liveBytes += size;
      if (liveBytes > peakBytes) {
        peakBytes = liveBytes;
        peakAllocation = event.allocation;
      }
    }
  }

  long events() {
    return allocations + frees + failures;
  }

  /** Adds the log to a command's result, and says on stderr what was skipped. */
  void describeTo(Output output) {
    JsonObject json = new JsonObject();
    json.addProperty("allocations", allocations);
    json.addProperty("frees", frees);
    json.addProperty("failures", failures);
    json.addProperty("streams", streams);
    json.addProperty("durationMicros", durationMicros);
    json.addProperty("peakBytes", peakBytes);
    json.add("notes", notes.toJson());
    output.json().add("log", json);
    output.line("Log", Text.count(allocations, "allocation") + ", " + Text.count(frees, "free") + " and "
        + Text.count(failures, "failure") + " on " + Text.count(streams, "stream"));
    output.line("Log's peak", Text.exactBytes(peakBytes));
    notes.sentences().forEach(sentence -> output.err().println("note: " + sentence));
  }

  static long align(long size) {
    return Math.addExact(size, ALIGNMENT - 1) & -ALIGNMENT;
  }
}
