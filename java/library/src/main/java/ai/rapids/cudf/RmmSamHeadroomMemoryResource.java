package ai.rapids.cudf;

/** System memory that prefers the device only as far as that leaves some of the device free for others. */
public class RmmSamHeadroomMemoryResource extends NativeLeaf {
  private final long headroom;

  /**
   * Creates the resource.
   *
   * @param headroom the device bytes to leave free
   * @throws CudfException if the current device cannot use system memory
   */
  public RmmSamHeadroomMemoryResource(long headroom) {
    super(choice -> NativeResource.newHeadroom(choice, headroom));
    this.headroom = headroom;
  }

  @Override
  public String toString() {
    return "SAM_HEADROOM(" + headroom + ")";
  }
}
