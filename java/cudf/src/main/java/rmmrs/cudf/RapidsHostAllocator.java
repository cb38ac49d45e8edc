package rmmrs.cudf;

import ai.rapids.cudf.HostMemoryAllocator;
import ai.rapids.cudf.HostMemoryBuffer;
import rmmrs.internal.Settings;

/**
 * Spares spark-rapids' pageable buffers their page faults. Every buffer still comes from its own allocator, which
 * counts each by the kind that it turns out to be.
 */
final class RapidsHostAllocator implements HostMemoryAllocator {
  /** A smaller buffer has few pages to fault, and could keep a long region from going back. */
  private static final long LEAST_LOAN = 1 << 20;

  private final HostMemoryAllocator rapids;
  private final boolean lendsIdleMemory = Settings.preferPinned();

  RapidsHostAllocator(HostMemoryAllocator rapids) {
    this.rapids = rapids;
  }

  @Override
  public HostMemoryBuffer allocate(long bytes, boolean preferPinned) {
    Request request = Request.current();
    boolean outer = request.onlyIfIdle;
    request.onlyIfIdle = !preferPinned && bytes >= LEAST_LOAN && lendsIdleMemory && PinnedSeam.hasAddedPool();
    try {
      return request.allocateFrom(rapids, bytes, preferPinned || request.onlyIfIdle);
    } finally {
      request.onlyIfIdle = outer;
    }
  }

  @Override
  public HostMemoryBuffer allocate(long bytes) {
    return allocate(bytes, true);
  }
}
