package ai.rapids.cudf;

/**
 * Serves a request from host memory when the wrapped resource has none and every failure handler has given up. Kernels
 * can use such a buffer like any other, but more slowly.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmOverflowResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  /** Creates one that may use the process's budget of pinned memory. */
  public RmmOverflowResourceAdaptor(C wrapped) {
    super(wrapped, upstream -> create(upstream, -1));
  }

  /** Creates one that holds at most {@code maximumBytes} of host memory. */
  public RmmOverflowResourceAdaptor(C wrapped, long maximumBytes) {
    super(wrapped, upstream -> create(upstream, RmmByteSize.checked(maximumBytes)));
  }

  RmmOverflowResourceAdaptor(C wrapped, NativeResource layer) {
    super(wrapped, layer);
  }

  private static long create(NativeResource upstream, long maximumBytes) {
    NativePinned.reserveHeap();
    return upstream.newOverflow(maximumBytes);
  }

  @Override
  public String toString() {
    return "OVERFLOW(" + wrapped + ")";
  }
}
