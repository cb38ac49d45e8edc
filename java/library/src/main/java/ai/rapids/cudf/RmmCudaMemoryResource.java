package ai.rapids.cudf;

/** Plain memory of the current device: one driver allocation per buffer. */
public class RmmCudaMemoryResource extends NativeLeaf {
  /** Creates the resource. */
  public RmmCudaMemoryResource() {
    super(choice -> NativeResource.newDirect(choice, false));
  }

  RmmCudaMemoryResource(NativeResource layer) {
    super(layer);
  }

  @Override
  public String toString() {
    return "CUDA()";
  }
}
