package ai.rapids.cudf;

/** A source of host buffers. */
public interface HostMemoryAllocator {
  /** Allocates, from pinned memory if that is preferred and available. */
  HostMemoryBuffer allocate(long bytes, boolean preferPinned);

  /** Allocates with the allocator's own preference. */
  HostMemoryBuffer allocate(long bytes);
}
