package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import rmmrs.internal.spill.Account;
import rmmrs.internal.spill.SpillSupport;

/** Brings spilled bytes back: a whole buffer for a pin, or a range into the caller's memory. */
final class Restorer {
  private final SpillStore store;
  private final Catalog catalog;
  private final ThreadLocal<SpillableBuffer> restoring = new ThreadLocal<>();

  private static final class RestoredMeanwhile extends RuntimeException {
    private static final long serialVersionUID = 1L;
  }

  Restorer(SpillStore store) {
    this.store = store;
    catalog = store.catalog;
  }

  /** Several threads may try this for one buffer. The first to get memory brings it back for all. */
  DeviceCopy restoreAndPin(SpillableBuffer buffer, StreamUse use) {
    DeviceCopy pinned = null;
    while (pinned == null) {
      try {
        pinned = allocateAndRestore(buffer, use);
      } catch (RestoredMeanwhile e) {
        pinned = catalog.pinIfOnDevice(buffer, false);
      } catch (OutOfMemoryError e) {
        TaskThread self = TaskThread.lastKnown();
        pinned = self != null && self.isInRetryBlock() ? null : catalog.pinAfterOtherRestorers(buffer);
        if (pinned == null) {
          throw e;
        }
      }
    }
    return pinned;
  }

  /** Ends the calling thread's failing allocation, if that is for a buffer that no longer needs it. */
  void abandonRestoreIfDone() {
    SpillableBuffer wanted = restoring.get();
    if (wanted != null && catalog.isOnDevice(wanted)) {
      throw new RestoredMeanwhile();
    }
  }

  /** Copies a range from wherever the buffer is, and leaves the buffer there. */
  void read(SpillableBuffer buffer, long offset, MemoryBuffer target, long targetOffset, long count, StreamUse use) {
    Pin pin = new Pin(store, buffer, use);
    DeviceCopy onDevice = store.movers.call(mover -> {
      // Earlier work on that stream may still be using the target.
      mover.awaitQueuedWork(use.stream, new Deadline(store.waitNanos));
      DeviceCopy pinned = catalog.pinIfOnDevice(buffer, true);
      if (pinned == null) {
        try {
          copySpilled(buffer, offset, target, targetOffset, count, mover.stream);
        } finally {
          catalog.settle(buffer);
        }
      }
      return pinned;
    });
    if (onDevice != null) {
      try (DeviceMemoryBuffer source = pin.open(onDevice, false)) {
        target.copyFromMemoryBuffer(targetOffset, source, offset, count, use.stream);
      }
    }
  }

  /** Allocates before it claims, so that no claim lasts through a wait for memory. */
  private DeviceCopy allocateAndRestore(SpillableBuffer buffer, StreamUse use) {
    catalog.countRestorer(buffer, 1);
    try {
      restoring.set(buffer);
      try (DeviceMemoryBuffer target = allocateFor(buffer, use)) {
        return store.movers.call(mover -> {
          // Earlier work on that stream may still be using the new block.
          mover.awaitQueuedWork(use.stream, new Deadline(store.waitNanos));
          DeviceCopy restoredMeanwhile = catalog.pinIfOnDevice(buffer, true);
          return restoredMeanwhile != null ? restoredMeanwhile : moveToDevice(buffer, target, use, mover.stream);
        });
      }
    } finally {
      catalog.countRestorer(buffer, -1);
      restoring.remove();
    }
  }

  /** It comes back into the budgets that it left, whoever pins it. */
  private static DeviceMemoryBuffer allocateFor(SpillableBuffer buffer, StreamUse use) {
    SpillSupport support = SpillSupport.get();
    TaskThread self = TaskThread.lastKnown();
    Account own = support.chargeTo(buffer.account);
    try {
      if (self != null) {
        self.isRestoring = true;
      }
      return (DeviceMemoryBuffer) support.allocateAgain(buffer.source, buffer.length, use.stream);
    } finally {
      if (self != null) {
        self.isRestoring = false;
      }
      support.chargeTo(own);
    }
  }

  private DeviceCopy moveToDevice(SpillableBuffer buffer, DeviceMemoryBuffer target, StreamUse use, Cuda.Stream on) {
    DeviceCopy copy = null;
    try {
      copySpilled(buffer, 0, target, 0, buffer.length, on);
      copy = new DeviceCopy(target, use, store.budgets);
      catalog.arriveOnDevice(buffer, copy);
      return copy;
    } catch (RuntimeException | Error e) {
      if (copy != null) {
        copy.disown();
      }
      throw e;
    } finally {
      catalog.settle(buffer);
    }
  }

  private void copySpilled(
      SpillableBuffer buffer, long offset, MemoryBuffer target, long targetOffset, long count, Cuda.Stream on) {
    if (buffer.host != null) {
      Mover.copy(target, targetOffset, buffer.host, offset, count, on);
    } else {
      buffer.file.read(offset, target, targetOffset, count, on);
    }
    store.tally.add(Tally.Count.RESTORED_BYTES, count, buffer.account);
  }
}
