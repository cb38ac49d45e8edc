package ai.rapids.cudf;

/** Managed memory, which migrates between host and device on demand: one driver allocation per buffer. */
public class RmmManagedMemoryResource extends NativeLeaf {
  /** Creates the resource. */
  public RmmManagedMemoryResource() {
    super(choice -> NativeResource.newDirect(choice, true));
  }

  RmmManagedMemoryResource(NativeResource layer) {
    super(layer);
  }

  @Override
  public String toString() {
    return "MANAGED()";
  }
}
