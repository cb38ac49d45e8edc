package ai.rapids.cudf;

/** A stream-ordered pool of the driver's own. It has no limit, and it works under CUDA graph capture. */
public class RmmCudaAsyncMemoryResource extends NativeLeaf {
  private final long size;
  private final long releaseThreshold;

  /** Creates a pool without fabric handles; see the other constructor. */
  public RmmCudaAsyncMemoryResource(long size, long releaseThreshold) {
    this(size, releaseThreshold, false);
  }

  /**
   * Creates a pool.
   *
   * @param size the bytes that the driver is made to obtain at once
   * @param releaseThreshold the unused bytes that it keeps when a stream is synchronized
   * @param fabric whether the memory can be shared through fabric handles
   * @throws CudfException if the device cannot do this
   */
  public RmmCudaAsyncMemoryResource(long size, long releaseThreshold, boolean fabric) {
    super(NativeResource.async(size, releaseThreshold, fabric));
    this.size = size;
    this.releaseThreshold = releaseThreshold;
  }

  /** Returns the size given to the constructor. */
  public long getSize() {
    return size;
  }

  @Override
  public String toString() {
    return "ASYNC(" + size + ", " + releaseThreshold + ")";
  }
}
