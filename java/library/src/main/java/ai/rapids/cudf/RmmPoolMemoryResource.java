package ai.rapids.cudf;

/**
 * The stream-ordered pool. Directly over {@link RmmCudaMemoryResource} it remaps free memory instead of
 * fragmenting; over anything else it takes contiguous regions from the wrapped resource.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmPoolMemoryResource<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  private final long initSize;

  /** Creates a pool that starts with half of its device's free memory, and grows until the device is full. */
  public RmmPoolMemoryResource(C wrapped) {
    this(wrapped, ThreadDevice.halfOfFreeMemory(wrapped.getResourceDevice()),
        ThreadDevice.callOn(wrapped.getResourceDevice(), Cuda::memGetInfo).total);
  }

  /** Creates a pool that starts with one size and grows up to another, both rounded down to 256 bytes. */
  public RmmPoolMemoryResource(C wrapped, long initSize, long maxSize) {
    this(wrapped, initSize, maxSize,
        NativeResource.of(wrapped).wrap(upstream -> upstream.newPool(initSize, maxSize, false)));
  }

  RmmPoolMemoryResource(C wrapped, long initSize, long maxSize, NativeResource layer) {
    super(wrapped, layer);
    this.initSize = initSize;
    layer.poolSize = maxSize;
  }

  /** Returns the maximum size given to the constructor. */
  public long getMaxSize() {
    return layer.poolSize;
  }

  /** Returns the bytes that the pool holds now, live and free. */
  public long getCurrentSize() {
    return getSnapshot().getMappedBytes();
  }

  /** Returns the pool's state. */
  public RmmPoolSnapshot getSnapshot() {
    return new RmmPoolSnapshot(layer.snapshot());
  }

  /** Gives unused memory back to the wrapped resource; see {@link Rmm#trim(long)}. */
  public long trim(long bytesToKeep) {
    return layer.trimLayer(bytesToKeep);
  }

  @Override
  public String toString() {
    return "POOL(" + wrapped + ", " + initSize + ", " + getMaxSize() + ")";
  }
}
