package rmmrs.cudf;

import ai.rapids.cudf.HostMemoryAllocator;
import ai.rapids.cudf.HostMemoryBuffer;
import rmmrs.internal.Settings;

/**
 * Spares spark-rapids' pageable buffers their page faults. Every buffer still comes from its own allocator, which
 * counts each by the kind that it turns out to be.
 */
final class RapidsHostAllocator implements HostMemoryAllocator {
  private final HostMemoryAllocator rapids;
  private final boolean lendsIdleMemory = Settings.preferPinned();

  RapidsHostAllocator(HostMemoryAllocator rapids) {
    this.rapids = rapids;
  }

  @Override
  public HostMemoryBuffer allocate(long bytes, boolean preferPinned) {
    Request request = Request.current();
    boolean outer = request.onlyIfIdle;
    request.onlyIfIdle = !preferPinned && lendsIdleMemory && PinnedSeam.hasAddedPool();
    request.isPinned = false;
    try {
      HostMemoryBuffer buffer = rapids.allocate(bytes, preferPinned || request.onlyIfIdle);
      return request.isPinned ? buffer : Request.onHugePages(buffer);
    } finally {
      request.onlyIfIdle = outer;
    }
  }

  @Override
  public HostMemoryBuffer allocate(long bytes) {
    return allocate(bytes, true);
  }
}
