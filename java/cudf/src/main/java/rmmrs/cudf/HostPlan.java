package rmmrs.cudf;

import rmmrs.internal.Settings;

/** What the program's settings say about host memory. */
final class HostPlan {
  static final long NONE = -1;

  /** Whether our pools take the place of cuDF's pinned ones. */
  boolean isEnabled = Settings.pinnedPool();
  /** Whether spark-rapids allocates the host buffers, and takes pinned ones from {@code PinnedMemoryPool} alone. */
  boolean isForRapids;
  /** Whether a pool without a size is made, unless the program has one already. */
  boolean addsPool = true;
  /** Whether cuDF's C++ code gets our pinned memory although the program does not ask for that. */
  boolean servesReaders = true;
  /** Whether spark-rapids limits its host memory, and so counts on every byte of the pinned pool that it sized. */
  boolean hasOffHeapLimit;
  /** The heap, and the other memory that the process may come to need. */
  long reservedBytes = Runtime.getRuntime().maxMemory();
  /** What spark-rapids may spill to the host, or may have there in all under its limit. */
  long spillBytes;
  /** A limit on the process that the kernel does not know of. */
  long containerBytes = NONE;
}
