package ai.rapids.cudf;

/**
 * Aligns buffers to more than 256 bytes, as GPUDirect Storage needs. Each takes its size in whole units of the
 * alignment from the wrapped resource, and up to one more.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmAlignedResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  private final long alignment;
  private final long threshold;

  /** Aligns every buffer to a power of two. */
  public RmmAlignedResourceAdaptor(C wrapped, long alignment) {
    this(wrapped, alignment, 0);
  }

  /** Aligns the buffers of at least {@code threshold} bytes to a power of two. */
  public RmmAlignedResourceAdaptor(C wrapped, long alignment, long threshold) {
    super(wrapped, upstream -> upstream.newAligned(alignment, threshold));
    this.alignment = alignment;
    this.threshold = threshold;
  }

  @Override
  public String toString() {
    return "ALIGNED(" + wrapped + ", " + alignment + ", " + threshold + ")";
  }
}
