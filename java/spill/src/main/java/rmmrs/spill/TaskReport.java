package rmmrs.spill;

import ai.rapids.cudf.RmmByteSize;
import java.io.Serializable;
import java.time.Duration;

/** What one {@link MemoryTask} did with device memory. A {@link Tenant}'s report covers its own buffers and tasks. */
public final class TaskReport implements Serializable {
  private static final long serialVersionUID = 1L;

  private final String name;
  private final long peakBytes;
  private final long spills;
  private final long spilledBytes;
  private final long spilledToDiskBytes;
  private final long retries;
  private final long splits;
  private final long waitNanos;
  private final long leakedBuffers;
  private final long leakedBytes;
  /** Null if there are none. */
  private final String leakSites;

  TaskReport(String name, long peakBytes, Tally tally, Leaks leaks) {
    this.name = name;
    this.peakBytes = peakBytes;
    leakedBuffers = leaks.buffers;
    leakedBytes = leaks.bytes;
    leakSites = leaks.callSites;
    spills = tally.get(Tally.Count.SPILLS);
    spilledBytes = tally.get(Tally.Count.SPILLED_BYTES);
    spilledToDiskBytes = tally.get(Tally.Count.WRITTEN_BYTES);
    retries = tally.get(Tally.Count.RETRIES);
    splits = tally.get(Tally.Count.SPLITS);
    waitNanos = tally.get(Tally.Count.WAIT_NANOS);
  }

  /** Returns the name that the task was opened with. */
  public String getName() {
    return name;
  }

  /** Returns the most device memory that buffers allocated or brought back by the task took at once. */
  public long getPeakBytes() {
    return peakBytes;
  }

  /** Returns how many buffers, its own or others', the task copied off the device. */
  public long getSpills() {
    return spills;
  }

  /** Returns the size of those buffers. */
  public long getSpilledBytes() {
    return spilledBytes;
  }

  /** Returns the size of the spill files that the task wrote, from the device or from the host. */
  public long getSpilledToDiskBytes() {
    return spilledToDiskBytes;
  }

  /** Returns how often the task rolled back and ran the same piece again. */
  public long getRetries() {
    return retries;
  }

  /** Returns how often it split a piece. */
  public long getSplits() {
    return splits;
  }

  /** Returns how long its threads waited for others, in all. */
  public Duration getWaitTime() {
    return Duration.ofNanos(waitNanos);
  }

  /** Returns how many spillable buffers, plain device buffers, slices and pins it left open. */
  public long getLeakedBuffers() {
    return leakedBuffers;
  }

  /** Returns their size, in which a slice counts as nothing, and a pinned buffer once. */
  public long getLeakedBytes() {
    return leakedBytes;
  }

  /** Returns the call sites that leaked most of those bytes, in lines of text; empty without any. */
  public String getLeakSites() {
    return leakSites == null ? "" : leakSites;
  }

  @Override
  public String toString() {
    return name + ": peak " + RmmByteSize.format(peakBytes) + ", " + spills + " spills of "
        + RmmByteSize.format(spilledBytes) + ", " + RmmByteSize.format(spilledToDiskBytes) + " to disk, " + retries
        + " retries, " + splits + " splits, waited " + getWaitTime().toMillis() + " ms, " + leakedBuffers
        + " leaked buffers of " + RmmByteSize.format(leakedBytes) + (leakSites == null ? "" : "\n" + leakSites);
  }
}
