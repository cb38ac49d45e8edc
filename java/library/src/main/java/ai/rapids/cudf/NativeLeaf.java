package ai.rapids.cudf;

import java.util.function.IntToLongFunction;

/** A built-in resource that wraps no other. */
abstract class NativeLeaf implements RmmDeviceMemoryResource {
  final NativeResource layer;

  NativeLeaf(IntToLongFunction create) {
    this(NativeResource.leaf(create));
  }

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
