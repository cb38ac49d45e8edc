package ai.rapids.cudf;

/** A stream-ordered pool of the driver's own. It has no limit. */
public class RmmCudaAsyncMemoryResource extends NativeLeaf {
  private final long releaseThreshold;

  /** Creates a pool that starts with half of the device's free memory, and releases none by itself. */
  public RmmCudaAsyncMemoryResource() {
    this(ThreadDevice.halfOfFreeMemory(Cuda.getDevice()), Long.MAX_VALUE);
  }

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
    this(size, releaseThreshold,
        NativeResource.leaf(choice -> NativeResource.newAsync(choice, size, releaseThreshold, fabric, false)));
  }

  RmmCudaAsyncMemoryResource(long size, long releaseThreshold, NativeResource layer) {
    super(layer);
    layer.poolSize = size;
    this.releaseThreshold = releaseThreshold;
  }

  /** Returns the size given to the constructor. */
  public long getSize() {
    return layer.poolSize;
  }

  /**
   * Creates a pool whose memory other processes can import.
   *
   * @throws CudfException if the device cannot do this
   */
  public static RmmCudaAsyncMemoryResource withIpc(long size, long releaseThreshold) {
    return new RmmCudaAsyncMemoryResource(size, releaseThreshold,
        NativeResource.leaf(choice -> NativeResource.newAsync(choice, size, releaseThreshold, false, true)));
  }

  /** Returns a new file descriptor, the caller's to close, for {@code cuMemPoolImportFromShareableHandle}. */
  public int exportFileDescriptor() {
    return layer.exportPool();
  }

  /** Returns the 64 bytes with which {@code cuMemPoolImportPointer} finds one of this pool's buffers. */
  public byte[] exportBuffer(DeviceMemoryBuffer buffer) {
    return layer.exportBlock(buffer.checked(0, 0, "export"));
  }

  @Override
  public String toString() {
    return "ASYNC(" + getSize() + ", " + releaseThreshold + ")";
  }
}
