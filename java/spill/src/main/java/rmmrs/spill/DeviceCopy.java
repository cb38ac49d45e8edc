package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import java.util.concurrent.atomic.AtomicBoolean;
import rmmrs.internal.spill.SpillSupport;

/** A spillable buffer's device memory, and one event that covers every finished use of it on any stream. */
final class DeviceCopy {
  final DeviceMemoryBuffer memory;
  /** Boxed once, so that taking it out of a map allocates nothing. */
  final Long address;
  final Budget[] budgets;
  /** The task whose live bytes include it, or null. */
  private final Holdings payer;
  private final StreamUse home;
  private final Cuda.Event lastUse = new Cuda.Event();
  private final AtomicBoolean countsAsSpillable = new AtomicBoolean();
  private boolean usedAwayFromHome;

  /** {@code home} is the stream that the memory was allocated on, and that its free will be ordered on. */
  DeviceCopy(DeviceMemoryBuffer memory, StreamUse home, Budgets known) {
    SpillSupport support = SpillSupport.get();
    budgets = known.of((TenantAccount) support.accountOf(memory), support.routeOf(support.sourceOf(memory)));
    this.memory = memory;
    this.home = home;
    address = memory.getAddress();
    TaskThread self = TaskThread.lastKnown();
    payer = self != null && support.isCharged(memory, self.task.scope) ? self.task.standing.held : null;
    try {
      lastUse.record(home.stream);
    } catch (RuntimeException e) {
      lastUse.close();
      throw e;
    }
    // The store frees it, not the end of the task that happened to allocate it.
    memory.noWarnLeakExpected();
    // With a reference of its own, it cannot be adopted twice, nor freed by a stray close.
    memory.incRefCount();
    support.markSpillable(memory, true);
  }

  /** Takes it out of what its payer holds, or puts it back. Doing either again changes nothing. */
  void countAsSpillable(boolean counts) {
    if (payer != null && countsAsSpillable.compareAndSet(!counts, counts)) {
      payer.spillableBytes.addAndGet(counts ? memory.getLength() : -memory.getLength());
    }
  }

  synchronized void beginUse(StreamUse use) {
    use.stream.waitOn(lastUse);
    usedAwayFromHome |= use.stream != home.stream;
  }

  void endUse(StreamUse use, boolean streamMayBeGone) {
    if (streamMayBeGone || !use.isWithinReach()) {
      Cuda.deviceSynchronize();
      return;
    }
    synchronized (this) {
      // Another use may have ended since this one began, and recording would forget it.
      use.stream.waitOn(lastUse);
      lastUse.record(use.stream);
    }
  }

  /** No use may be open. */
  void awaitIdle(Deadline deadline) {
    deadline.await(lastUse);
  }

  /** Frees the memory behind its last use. No use may be open. */
  synchronized void free() {
    try {
      if (home.isDefault()) {
        home.stream.waitOn(lastUse);
      } else if (usedAwayFromHome) {
        lastUse.sync();
      }
    } finally {
      freeIdle();
    }
  }

  /** Frees memory on which no work is queued. */
  void freeIdle() {
    try {
      countAsSpillable(false);
      Mover.closeAllReferences(memory);
    } finally {
      lastUse.close();
    }
  }

  /** Leaves the memory to whoever gave it. */
  void disown() {
    SpillSupport.get().markSpillable(memory, false);
    memory.close();
    lastUse.close();
  }
}
