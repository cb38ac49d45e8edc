package ai.rapids.cudf;

/**
 * A source of device memory, or a layer over one. A resource may be closed while its buffers are open: they
 * stay valid, and its memory is released when the last of them is closed.
 */
public interface RmmDeviceMemoryResource extends AutoCloseable {
  /**
   * Returns the number by which this library knows the resource, or 0 once it is closed. It is not a pointer.
   * A class of your own returns the handle of the built-in resource that does its allocating.
   */
  long getHandle();

  @Override
  void close();
}
