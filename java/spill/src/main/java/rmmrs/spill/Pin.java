package rmmrs.spill;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import rmmrs.internal.spill.SpillSupport;

/** One use of a spillable buffer, which ends when the last reference to the user's view of it is dropped. */
final class Pin implements MemoryBuffer.EventHandler {
  private final Catalog catalog;
  private final SpillableBuffer buffer;
  private final StreamUse use;
  private final MemoryTask task;
  private final Contender holder;
  private DeviceCopy copy;
  // What it has added to its holder's figures.
  private long pinnedBytes;
  private long sharedBytes;

  /** It is made before the catalog counts the pin, so that a full heap cannot come between the two. */
  Pin(SpillStore store, SpillableBuffer buffer, StreamUse use) {
    catalog = store.catalog;
    this.buffer = buffer;
    this.use = use;
    TaskThread self = TaskThread.current();
    task = self == null || self.task.hasEnded() ? null : self.task;
    holder = task != null && task.store == store ? self.contender : store.arbiter.threadsWithoutTask;
  }

  /** Takes over a pin that the catalog has counted. */
  DeviceMemoryBuffer open(DeviceCopy pinned, boolean mayWrite) {
    copy = pinned;
    holder.noteActivity();
    DeviceMemoryBuffer watched;
    try {
      long shared = buffer.pins > 1 ? buffer.length : 0;
      holder.task.held.addPin(copy.budgets, buffer.length, shared);
      pinnedBytes = buffer.length;
      sharedBytes = shared;
      copy.countAsSpillable(true);
      if (mayWrite) {
        catalog.dropSpilledCopy(buffer);
      }
      copy.beginUse(use);
      watched = copy.memory.slice(0, buffer.length);
    } catch (RuntimeException | Error e) {
      release();
      throw e;
    }
    // The user gets a slice of this slice, and so can neither replace the handler nor skip it by leaking.
    try {
      watched.noWarnLeakExpected();
      watched.setEventHandler(this);
      DeviceMemoryBuffer view = watched.slice(0, buffer.length);
      SpillSupport.get().markPin(view);
      return view;
    } finally {
      watched.close();
    }
  }

  @Override
  public void onClosed(int refCount) {
    if (refCount == 0) {
      try {
        copy.endUse(use, task != null && task.hasEnded());
      } finally {
        release();
      }
    }
  }

  /** In this order, so that a waiting task never sees the memory as neither held nor spillable. */
  private void release() {
    try {
      catalog.unpin(buffer);
    } finally {
      holder.task.held.addPin(copy.budgets, -pinnedBytes, -sharedBytes);
      holder.noteActivity();
    }
  }
}
