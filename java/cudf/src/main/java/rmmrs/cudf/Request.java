package rmmrs.cudf;

import ai.rapids.cudf.HostMemoryAllocator;
import ai.rapids.cudf.HostMemoryBuffer;

/** A thread's request for a host buffer, on its way through allocators that have no parameter for these facts. */
final class Request {
  private static final ThreadLocal<Request> CURRENT = ThreadLocal.withInitial(Request::new);
  /** The least that is sure to hold a whole huge page. */
  private static final long TWO_HUGE_PAGES = 4 << 20;

  /** The buffer need not be pinned, and may only have pinned memory that is idle. */
  boolean onlyIfIdle;
  boolean isPinned;

  static Request current() {
    return CURRENT.get();
  }

  /** A large pageable buffer is new memory, whose page faults cost a third as much on huge pages. */
  HostMemoryBuffer allocateFrom(HostMemoryAllocator allocator, long bytes, boolean preferPinned) {
    isPinned = false;
    HostMemoryBuffer buffer = allocator.allocate(bytes, preferPinned);
    if (!isPinned && buffer.getLength() >= TWO_HUGE_PAGES) {
      PinnedSeam.adviseHugePages(buffer.getAddress(), buffer.getLength());
    }
    return buffer;
  }
}
