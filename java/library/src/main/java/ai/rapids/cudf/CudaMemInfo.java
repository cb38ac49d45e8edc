package ai.rapids.cudf;

/** A device's memory at one moment. */
public class CudaMemInfo {
  /** Bytes that nobody holds. A pool's unused memory is not among them. */
  public final long free;
  /** Bytes in all. */
  public final long total;

  CudaMemInfo(long free, long total) {
    this.free = free;
    this.total = total;
  }
}
