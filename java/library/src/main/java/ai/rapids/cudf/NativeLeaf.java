package ai.rapids.cudf;

/** A built-in resource that wraps no other. */
abstract class NativeLeaf implements RmmDeviceMemoryResource {
  final NativeResource layer;

  NativeLeaf(NativeResource layer) {
    this.layer = layer;
  }

  @Override
  public long getHandle() {
    return layer.handleIfOpen();
  }

  @Override
  public void close() {
    layer.close();
  }
}
