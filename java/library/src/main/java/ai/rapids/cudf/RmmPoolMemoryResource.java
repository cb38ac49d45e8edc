package ai.rapids.cudf;

/**
 * The stream-ordered pool. Directly over {@link RmmCudaMemoryResource} it remaps free memory instead of
 * fragmenting; over anything else it takes contiguous regions from the wrapped resource.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmPoolMemoryResource<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  private final long initSize;
  private final long maxSize;

  /** Creates a pool that starts with half of its device's free memory, and grows until the device is full. */
  public RmmPoolMemoryResource(C wrapped) {
    this(wrapped, ResourceChains.halfOfFreeMemory(wrapped.getResourceDevice()),
        RmmDevices.callOn(wrapped.getResourceDevice(), Cuda::memGetInfo).total);
  }

  /** Creates a pool that starts with one size and grows up to another, both rounded down to 256 bytes. */
  public RmmPoolMemoryResource(C wrapped, long initSize, long maxSize) {
    super(wrapped, NativeResource.of(wrapped).pooled(initSize, maxSize, false));
    this.initSize = initSize;
    this.maxSize = maxSize;
  }

  /** Returns the maximum size given to the constructor. */
  public long getMaxSize() {
    return maxSize;
  }

  /** Returns the bytes that the pool holds now, live and free. */
  public long getCurrentSize() {
    return getSnapshot().getMappedBytes();
  }

  /** Returns the pool's state. */
  public RmmPoolSnapshot getSnapshot() {
    return layer.snapshot();
  }

  /** Gives unused memory back, as {@link Rmm#trim(long)} does for the current resource. */
  public long trim(long bytesToKeep) {
    return layer.trim(bytesToKeep);
  }

  @Override
  public String toString() {
    return "POOL(" + wrapped + ", " + initSize + ", " + maxSize + ")";
  }
}
