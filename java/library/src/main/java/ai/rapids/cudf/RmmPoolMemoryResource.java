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

  @Override
  public String toString() {
    return "POOL(" + wrapped + ", " + initSize + ", " + maxSize + ")";
  }
}
