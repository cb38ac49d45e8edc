package ai.rapids.cudf;

import java.nio.ByteBuffer;

/** A stream-ordered pool of the driver's own. It has no limit, and it works under CUDA graph capture. */
public class RmmCudaAsyncMemoryResource extends NativeLeaf {
  private final long size;
  private final long releaseThreshold;

  /** Creates a pool that starts with half of the device's free memory, and releases none by itself. */
  public RmmCudaAsyncMemoryResource() {
    this(ResourceChains.halfOfFreeMemory(Cuda.getDevice()), Long.MAX_VALUE);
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
    this(NativeResource.async(size, releaseThreshold, fabric ? 1 : 0), size, releaseThreshold);
  }

  private RmmCudaAsyncMemoryResource(NativeResource layer, long size, long releaseThreshold) {
    super(layer);
    this.size = size;
    this.releaseThreshold = releaseThreshold;
  }

  /** Returns the size given to the constructor. */
  public long getSize() {
    return size;
  }

  /**
   * Creates a pool whose memory other processes can import.
   *
   * @throws CudfException if the device cannot do this
   */
  public static RmmCudaAsyncMemoryResource withIpc(long size, long releaseThreshold) {
    return new RmmCudaAsyncMemoryResource(NativeResource.async(size, releaseThreshold, 2), size, releaseThreshold);
  }

  /** Returns a new file descriptor, the caller's to close, for {@code cuMemPoolImportFromShareableHandle}. */
  public int exportFileDescriptor() {
    return NativeToolbox.exportPool(layer, layer.pointer);
  }

  /** Returns the 64 bytes with which {@code cuMemPoolImportPointer} finds one of this pool's buffers. */
  public byte[] exportBuffer(DeviceMemoryBuffer buffer) {
    ByteBuffer data = ByteBuffer.allocate(64);
    data.asLongBuffer().put(NativeToolbox.exportBlock(layer, layer.pointer, buffer.checked(0, 0, "export")));
    return data.array();
  }

  @Override
  public String toString() {
    return "ASYNC(" + size + ", " + releaseThreshold + ")";
  }
}
