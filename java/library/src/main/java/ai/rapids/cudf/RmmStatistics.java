package ai.rapids.cudf;

/** Bytes and buffers within one scope. A current figure is negative if more was freed than allocated in it. */
public final class RmmStatistics {
  private final long[] figures;

  RmmStatistics(long[] figures) {
    this.figures = figures;
  }

  /** Returns the bytes allocated minus the bytes freed. */
  public long getCurrentBytes() {
    return figures[0];
  }

  /** Returns the highest that the current bytes have been. */
  public long getPeakBytes() {
    return figures[1];
  }

  /** Returns the bytes allocated, whether or not they were freed. */
  public long getTotalBytes() {
    return figures[2];
  }

  /** Returns the number of allocations minus the number of frees. */
  public long getCurrentCount() {
    return figures[3];
  }

  /** Returns the highest that the current count has been. */
  public long getPeakCount() {
    return figures[4];
  }

  /** Returns the number of allocations. */
  public long getTotalCount() {
    return figures[5];
  }

  @Override
  public String toString() {
    return "RmmStatistics{bytes: current=" + figures[0] + ", peak=" + figures[1] + ", total=" + figures[2]
        + "; count: current=" + figures[3] + ", peak=" + figures[4] + ", total=" + figures[5] + "}";
  }
}
