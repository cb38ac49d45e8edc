package ai.rapids.cudf;

/** Device memory straight from the driver, outside every pool, counter, log and handler. */
public class CudaMemoryBuffer extends BaseDeviceMemoryBuffer {
  /** Takes ownership of memory from {@code cudaMalloc}, and frees it when closed. */
  public CudaMemoryBuffer(long address, long lengthInBytes, Cuda.Stream stream) {
    super(address, RmmByteSize.checked(lengthInBytes), cleanerOf(address, Math.max(lengthInBytes, 1), stream));
    ((DeviceBlockCleaner) cleaner).account(false);
  }

  private CudaMemoryBuffer(BlockCleaner cleaner, ThreadState thread) {
    super(cleaner.address, cleaner.deviceBytes(), cleaner, thread);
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
    DeviceBlockCleaner block = cleanerOf(0, bytes, stream);
    CudaMemoryBuffer buffer = block.allocate(ThreadState.current(), CudaMemoryBuffer::new);
    block.account(false);
    return buffer;
  }

  private static DeviceBlockCleaner cleanerOf(long address, long size, Cuda.Stream stream) {
    ThreadState thread = RmmAllocationScope.followedThread();
    DeviceBlockCleaner block = new DeviceBlockCleaner(thread, BlockSource.plain(), size, StreamIdentity.of(stream));
    block.address = address;
    block.owners = block.owners.withAccount(null);
    return block;
  }

  @Override
  public final CudaMemoryBuffer slice(long offset, long len) {
    return sliceWith(offset, len, start -> new CudaMemoryBuffer(start, len, this));
  }
}
