package ai.rapids.cudf;

import java.util.function.BiFunction;

/** Frees a block that it has allocated itself, so that the block has an owner even if no buffer comes of it. */
abstract class BlockCleaner extends OnceCleaner {
  /** What {@link #obtain} returns to say that there is no block, and no error either. */
  static final long NO_BLOCK = -1;

  private static final Object ORPHANS_LOCK = new Object();
  /** A cleaner without a buffer, and the next such pair. An array is all that can be made without a call. */
  private static Object[] orphans;

  long address;

  BlockCleaner(ThreadState thread) {
    super(thread);
  }

  /** It calls nothing once the allocator has returned. */
  abstract long obtain(ThreadState thread);

  /** Returns null for {@link #NO_BLOCK}. The buffer's constructor calls nothing after it has registered this. */
  final <B> B allocate(ThreadState thread, BiFunction<BlockCleaner, ThreadState, B> newBuffer) {
    address = obtain(thread);
    try {
      try {
        return address == NO_BLOCK ? null : newBuffer.apply(this, thread);
      } catch (RuntimeException | OutOfMemoryError | LinkageError | InternalError e) {
        release(false);
        throw e;
      }
    } catch (StackOverflowError e) {
      // Any call could overflow again, so another thread frees the block.
      synchronized (ORPHANS_LOCK) {
        orphans = new Object[] {this, orphans};
      }
      throw e;
    }
  }

  /** Frees the blocks whose allocation overflowed its stack. */
  static void freeOrphans() {
    for (BlockCleaner orphan = takeOrphan(); orphan != null; orphan = takeOrphan()) {
      try {
        orphan.release(true);
      } catch (RuntimeException | Error e) {
        MemoryCleaner.log().error("Freeing a {} after a stack overflow failed", orphan, e);
      }
    }
  }

  private static BlockCleaner takeOrphan() {
    synchronized (ORPHANS_LOCK) {
      Object[] first = orphans;
      orphans = first == null ? null : (Object[]) first[1];
      return first == null ? null : (BlockCleaner) first[0];
    }
  }
}
