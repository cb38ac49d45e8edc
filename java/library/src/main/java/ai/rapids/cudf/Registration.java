package ai.rapids.cudf;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;

/** Keeps a cleaner reachable, from a slot of a {@link ThreadState}, until it has run. */
final class Registration extends PhantomReference<Object> {
  static final ReferenceQueue<Object> COLLECTED = new ReferenceQueue<>();

  static {
    MemoryCleaner.start();
  }

  final MemoryCleaner.Cleaner cleaner;
  private final Registration[] slots;
  /** The slot's index and a flag in one field, which keeps this object at 40 bytes. */
  private final int indexAndBlocking;

  Registration(Object owner, MemoryCleaner.Cleaner cleaner, Registration[] slots, int index, boolean blocking) {
    super(owner, COLLECTED);
    this.cleaner = cleaner;
    this.slots = slots;
    indexAndBlocking = index << 1 | (blocking ? 1 : 0);
  }

  boolean blocksShutdown() {
    return (indexAndBlocking & 1) != 0;
  }

  /** Called once, from any thread. An unreachable reference is never queued, so it need not be cleared. */
  void remove() {
    slots[indexAndBlocking >>> 1] = null;
  }
}
