package ai.rapids.cudf;

/** Device memory straight from the driver, outside every pool, counter, log and handler. */
public class CudaMemoryBuffer extends BaseDeviceMemoryBuffer {
  /** Takes ownership of memory from {@code cudaMalloc}, and frees it when closed. */
  public CudaMemoryBuffer(long address, long lengthInBytes, Cuda.Stream stream) {
    super(address, RmmByteSize.checked(lengthInBytes), new DeviceBlockCleaner(RmmAllocationScope.followedThread(),
        BlockSource.plain(), address, Math.max(lengthInBytes, 1), StreamIdentity.of(stream)));
    DeviceBlockCleaner block = (DeviceBlockCleaner) cleaner;
    block.noteCallSite(block.heldBytes(), block.source);
  }

  private CudaMemoryBuffer(long address, long length, CudaMemoryBuffer parent) {
    super(address, length, parent);
  }

  /** The same as {@link Rmm#allocCuda} on the default stream. */
  public static CudaMemoryBuffer allocate(long bytes) {
    return allocate(bytes, Cuda.DEFAULT_STREAM);
  }

  /** The same as {@link Rmm#allocCuda}. */
  public static CudaMemoryBuffer allocate(long bytes, Cuda.Stream stream) {
    StreamIdentity on = StreamIdentity.of(stream);
    BlockSource plain = BlockSource.plain();
    long address;
    try {
      address = plain.allocate(bytes, on);
    } catch (Refused refused) {
      throw refused.toError(plain, bytes, ThreadState.current());
    }
    try {
      return new CudaMemoryBuffer(address, bytes, stream);
    } catch (RuntimeException | Error e) {
      plain.free(address, bytes, on.handle, on.id);
      throw e;
    }
  }

  @Override
  public final CudaMemoryBuffer slice(long offset, long len) {
    return sliceWith(offset, len, start -> new CudaMemoryBuffer(start, len, this));
  }
}
