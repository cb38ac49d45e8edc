package ai.rapids.cudf;

import rmmrs.internal.sites.CallSiteSampler;

/** Drops the reference that a slice holds on its parent. */
final class SliceCleaner extends OnceCleaner {
  private final DeviceBlockCleaner block;
  private MemoryBuffer parent;
  private boolean isPin;

  SliceCleaner(MemoryBuffer parent) {
    super(RmmAllocationScope.followedThread());
    this.parent = parent;
    block = DeviceBlockCleaner.under(parent);
  }

  /** Null once the slice is closed. */
  MemoryBuffer parent() {
    return parent;
  }

  /** A pin keeps a whole block from being spilled, so it has a call site of its own. */
  void becomePin() {
    if (block != null) {
      isPin = true;
      origin = CallSiteSampler.isOn ? ThreadState.current().sampler : null;
      noteCallSite(heldBytes(), block.source);
    }
  }

  @Override
  DeviceBlockCleaner block() {
    return block;
  }

  @Override
  long heldBytes() {
    return isPin ? block.heldBytes() : 0;
  }

  @Override
  void release(boolean leaked) {
    noteRelease(heldBytes());
    MemoryBuffer held = parent;
    if (held == null) {
      return;
    }
    synchronized (held) {
      int references = held.refCount;
      try {
        held.dropSliceReference(leaked);
        references = -1;
      } finally {
        // After a stack overflow, the next call must know whether the reference is gone.
        parent = held.refCount == references ? held : null;
      }
    }
  }

  @Override
  boolean isTakenAway() {
    MemoryBuffer held = parent;
    return held == null || held.isTakenAway();
  }

  @Override
  public void noWarnLeakExpected() {
    super.noWarnLeakExpected();
    MemoryBuffer held = parent;
    if (held != null) {
      held.noWarnLeakExpected();
    }
  }

  @Override
  public String toString() {
    return isPin ? "PIN of a spillable buffer of " + heldBytes() + " bytes" : "SLICED BUFFER";
  }
}
