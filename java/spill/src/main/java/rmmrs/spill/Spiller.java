package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Function;

/** Moves buffers between the device, the host and disk. The old copy is freed only once the new one is whole. */
final class Spiller implements AutoCloseable {
  private final Catalog catalog;
  private final SpillFolders folders;
  private final Tally tally;
  private final long waitNanos;
  private final Deque<Mover> spareMovers = new ArrayDeque<>();
  private final ThreadLocal<SpillableBuffer> restoring = new ThreadLocal<>();
  private boolean closed;

  private static final class RestoredMeanwhile extends RuntimeException {
    private static final long serialVersionUID = 1L;
  }

  Spiller(Catalog catalog, SpillFolders folders, Tally tally, long waitNanos) {
    this.catalog = catalog;
    this.folders = folders;
    this.tally = tally;
    this.waitNanos = waitNanos;
  }

  /** Spills until {@code bytes} have left the device or nothing more can, and returns how many did. */
  long spill(long bytes) {
    long spilled = 0;
    while (spilled < bytes) {
      SpillableBuffer victim = catalog.claimOnDevice(folders.isEmpty());
      if (victim == null) {
        break;
      }
      try {
        spilled += withMover(mover -> moveOffDevice(victim, mover.stream));
      } finally {
        catalog.settle(victim);
      }
    }
    return spilled;
  }

  /** Several threads may try this for one buffer. The first to get memory brings it back for all. */
  DeviceCopy restoreAndPin(SpillableBuffer buffer, StreamUse use) {
    DeviceCopy pinned = null;
    while (pinned == null) {
      try {
        pinned = allocateAndRestore(buffer, use);
      } catch (RestoredMeanwhile e) {
        pinned = catalog.pinIfOnDevice(buffer);
      } catch (OutOfMemoryError e) {
        MemoryTask task = MemoryTask.currentOrNull();
        pinned = task != null && task.isInRetryBlock() ? null : catalog.pinAfterOtherRestorers(buffer);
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

  @Override
  public synchronized void close() {
    closed = true;
    spareMovers.forEach(Mover::close);
    spareMovers.clear();
  }

  /** Allocates before it claims, so that no claim lasts through a wait for memory. */
  private DeviceCopy allocateAndRestore(SpillableBuffer buffer, StreamUse use) {
    catalog.countRestorer(buffer, 1);
    restoring.set(buffer);
    try (DeviceMemoryBuffer target = Rmm.alloc(buffer.length, use.stream)) {
      return withMover(mover -> {
        // Earlier work on that stream may still be using the new block.
        mover.awaitQueuedWork(use.stream, new Deadline(waitNanos));
        DeviceCopy restoredMeanwhile = catalog.pinOrClaim(buffer);
        return restoredMeanwhile != null ? restoredMeanwhile : moveToDevice(buffer, target, use, mover.stream);
      });
    } finally {
      restoring.remove();
      catalog.countRestorer(buffer, -1);
    }
  }

  private DeviceCopy moveToDevice(SpillableBuffer buffer, DeviceMemoryBuffer target, StreamUse use, Cuda.Stream on) {
    try {
      if (buffer.host != null) {
        copy(target, buffer.host, on);
      } else {
        buffer.file.readInto(target, on);
      }
      DeviceCopy copy = new DeviceCopy(target, use);
      catalog.relocate(buffer, copy, null, null);
      tally.add(Tally.Count.RESTORED_BYTES, buffer.length);
      return copy;
    } finally {
      catalog.settle(buffer);
    }
  }

  /** Returns 0 if there is no disk and another thread has taken the room on the host. */
  private long moveOffDevice(SpillableBuffer buffer, Cuda.Stream on) {
    buffer.device.awaitIdle(new Deadline(waitNanos));
    if (reserveHost(buffer.length)) {
      catalog.relocate(buffer, null, copyToReservedHost(buffer.device.memory, on), null);
    } else if (folders.isEmpty()) {
      return 0;
    } else {
      moveToDisk(buffer, buffer.device.memory, on);
    }
    tally.add(Tally.Count.SPILLS, 1);
    tally.add(Tally.Count.SPILLED_BYTES, buffer.length);
    return buffer.length;
  }

  private HostMemoryBuffer copyToReservedHost(DeviceMemoryBuffer source, Cuda.Stream on) {
    HostMemoryBuffer host = null;
    try {
      host = Mover.allocateHost(source.getLength());
      copy(host, source, on);
      return host;
    } catch (RuntimeException | Error e) {
      if (host != null) {
        host.close();
      }
      catalog.releaseHost(source.getLength());
      throw e;
    }
  }

  private boolean reserveHost(long bytes) {
    while (!catalog.reserveHost(bytes)) {
      SpillableBuffer victim = folders.isEmpty() ? null : catalog.claimOnHost(bytes);
      if (victim == null) {
        return false;
      }
      try {
        moveToDisk(victim, victim.host, null);
      } finally {
        catalog.settle(victim);
      }
    }
    return true;
  }

  private void moveToDisk(SpillableBuffer buffer, MemoryBuffer source, Cuda.Stream on) {
    catalog.relocate(buffer, null, null, SpillFile.write(source, on, folders));
    tally.add(Tally.Count.WRITTEN_BYTES, buffer.length);
  }

  private static void copy(MemoryBuffer target, MemoryBuffer source, Cuda.Stream on) {
    target.copyFromMemoryBuffer(0, source, 0, source.getLength(), on);
  }

  private <T> T withMover(Function<Mover, T> action) {
    Mover mover;
    synchronized (this) {
      mover = spareMovers.poll();
    }
    mover = mover != null ? mover : new Mover();
    try {
      return action.apply(mover);
    } finally {
      synchronized (this) {
        spareMovers.push(mover);
        if (closed) {
          close();
        }
      }
    }
  }
}
