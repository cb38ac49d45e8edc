package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import java.util.List;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.spill.SpillSupport;

/** Moves buffers from the device to the host and to disk. The old copy is freed only once the new one is whole. */
final class Spiller {
  private final SpillStore store;
  private final Catalog catalog;

  Spiller(SpillStore store) {
    this.store = store;
    catalog = store.catalog;
  }

  /** Spills by priority and age until {@code bytes} have left the device or nothing more can. Returns how many did. */
  long spill(long bytes) {
    long spilled = 0;
    while (spilled < bytes) {
      long moved = spillNext(0, Long.MAX_VALUE);
      if (moved == 0) {
        break;
      }
      spilled += moved;
    }
    return spilled;
  }

  /** Spills the next buffer by priority and age if it is of such a size, and returns how many bytes left. */
  long spillNext(long shortest, long longest) {
    SpillableBuffer victim = catalog.claimOnDevice(shortest, longest);
    return victim == null ? 0 : moveAndSettle(victim);
  }

  /** Spills claimed buffers, and returns how many bytes left the device. */
  long spill(List<SpillableBuffer> victims) {
    long spilled = 0;
    int next = 0;
    try {
      while (next < victims.size()) {
        spilled += moveAndSettle(victims.get(next++));
      }
      return spilled;
    } finally {
      while (next < victims.size()) {
        catalog.settle(victims.get(next++));
      }
    }
  }

  /** Gives a new buffer its bytes, on the host or on disk. If this throws, they are still the caller's. */
  void addFromHost(SpillableBuffer buffer, HostMemoryBuffer bytes) {
    // A view that is in use would keep the store from ever closing them.
    SpillSupport.get().endViews(bytes);
    if (reserveHost(buffer.length)) {
      try {
        bytes.noWarnLeakExpected();
        // With a reference of its own, it cannot be adopted twice, nor freed by a stray close.
        bytes.incRefCount();
        catalog.add(buffer, null, bytes, null);
        return;
      } catch (RuntimeException | Error e) {
        bytes.close();
        catalog.releaseHost(buffer.length);
        throw e;
      }
    } else if (!catalog.hasDisk) {
      throw new SpillException("The host limit has no room for a " + buffer + ", and there is no spill folder", null);
    }
    SpillFile file = SpillFile.write(bytes, null, store.folders);
    try {
      catalog.add(buffer, null, null, file);
    } catch (RuntimeException | Error e) {
      file.delete();
      throw e;
    }
    store.tally.add(Tally.Count.WRITTEN_BYTES, buffer.length);
    bytes.close();
  }

  private long moveAndSettle(SpillableBuffer victim) {
    try {
      long start = System.nanoTime();
      DeviceCopy device = victim.device;
      device.awaitIdle(new Deadline(store.waitNanos));
      boolean isUnchanged = victim.host != null || victim.file != null;
      if (isUnchanged) {
        catalog.arriveOffDevice(victim, victim.host, victim.file);
      } else if (!store.movers.call(mover -> copyOffDevice(victim, device.memory, mover.stream))) {
        return 0;
      }
      device.freeIdle();
      store.tally.add(isUnchanged ? Tally.Count.UNCHANGED_BYTES : Tally.Count.SPILLED_BYTES, victim.length);
      store.tally.add(Tally.Count.SPILLS, isUnchanged ? 0 : 1);
      record(victim, "device", !isUnchanged, start);
      return victim.length;
    } finally {
      catalog.settle(victim);
    }
  }

  /** Returns false if there is no disk and another thread has taken the room on the host. */
  private boolean copyOffDevice(SpillableBuffer buffer, DeviceMemoryBuffer source, Cuda.Stream on) {
    if (!reserveHost(buffer.length)) {
      if (catalog.hasDisk) {
        moveToDisk(buffer, source, on);
      }
      return catalog.hasDisk;
    }
    HostMemoryBuffer host = null;
    try {
      host = Mover.allocateHost(buffer.length);
      host.copyFromMemoryBuffer(0, source, 0, buffer.length, on);
      catalog.arriveOffDevice(buffer, host, null);
      return true;
    } catch (RuntimeException | Error e) {
      catalog.releaseHost(buffer.length);
      if (host != null) {
        host.close();
      }
      throw e;
    }
  }

  /** A duplicate goes last. Dropping it would cost a copy each time round a scan, where a file is written once. */
  private boolean reserveHost(long bytes) {
    while (!catalog.reserveHost(bytes)) {
      if (!catalog.couldHoldOnHost(bytes)) {
        return false;
      }
      SpillableBuffer victim = catalog.claimOnHost();
      if (victim != null) {
        try {
          long start = System.nanoTime();
          HostMemoryBuffer host = victim.host;
          moveToDisk(victim, host, null);
          catalog.freeSpilled(host, null, victim.length);
          record(victim, "host", true, start);
        } finally {
          catalog.settle(victim);
        }
      } else if (!catalog.dropADuplicate()) {
        return false;
      }
    }
    return true;
  }

  /** For a buffer that is still claimed. */
  private static void record(SpillableBuffer buffer, String from, boolean isCopied, long start) {
    if (FlightEvents.isRecording()) {
      TaskThread self = TaskThread.lastKnown();
      FlightEvents.record(FlightEvents.Kind.SPILL, buffer.length, from, buffer.host != null ? "host" : "disk", isCopied,
          System.nanoTime() - start, self == null ? null : self.task.name);
    }
  }

  private void moveToDisk(SpillableBuffer buffer, MemoryBuffer source, Cuda.Stream on) {
    catalog.arriveOffDevice(buffer, null, SpillFile.write(source, on, store.folders));
    store.tally.add(Tally.Count.WRITTEN_BYTES, buffer.length);
  }
}
