package ai.rapids.cudf;

/**
 * Counts live bytes and their peaks exactly, by the sizes that were asked for.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmTrackingResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  /**
   * Starts counting from 0.
   *
   * @param alignment has no effect on the counts
   */
  public RmmTrackingResourceAdaptor(C wrapped, long alignment) {
    super(wrapped, track(wrapped, alignment));
  }

  private static NativeResource track(RmmDeviceMemoryResource wrapped, long alignment) {
    if (alignment < 0) {
      throw new IllegalArgumentException("The alignment must not be negative, but is " + alignment);
    }
    return NativeResource.of(wrapped).tracked();
  }

  /** Returns the bytes that are live now. */
  public long getTotalBytesAllocated() {
    return layer.totalBytes();
  }

  /** Returns the most bytes that were ever live. */
  public long getMaxTotalBytesAllocated() {
    return layer.peakBytes();
  }

  /** Returns the peak of a counter that follows allocations and frees, and may go below zero. */
  public long getScopedMaxTotalBytesAllocated() {
    return layer.scopedPeakBytes();
  }

  /** Sets that counter, and its peak, to a value. */
  public void resetScopedMaxTotalBytesAllocated(long initValue) {
    layer.resetScope(initValue);
  }

  @Override
  public String toString() {
    return "TRACK(" + wrapped + ")";
  }
}
