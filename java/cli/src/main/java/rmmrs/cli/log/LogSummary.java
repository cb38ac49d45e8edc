package rmmrs.cli.log;

import java.util.Map;

/** The totals of a log, as far as it has been read. */
public final class LogSummary {
  public static final long ALIGNMENT = 256;

  public final Notes notes = new Notes();
  public long allocations;
  public long frees;
  public long failures;
  public int streams;
  public long durationMicros;
  public long liveBytes;
  public long peakBytes;
  /** The allocation that first reached the peak, or null. */
  public Allocation peakAllocation;
  /** The peak with sizes as a pool consumes them: no smaller pool can carry the log. */
  public long alignedPeakBytes;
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

  public long events() {
    return allocations + frees + failures;
  }

  public Map<String, Object> toJson() {
    return Json.object("allocations", allocations, "frees", frees, "failures", failures, "streams", streams,
        "durationMicros", durationMicros, "peakBytes", peakBytes, "notes", notes.toJson());
  }

  static long align(long size) {
    return Math.addExact(size, ALIGNMENT - 1) & -ALIGNMENT;
  }
}
