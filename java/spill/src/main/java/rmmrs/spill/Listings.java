package rmmrs.spill;

/**
 * Keeps a buffer in the {@link IdleBuffers} of all its budgets, and in their totals, under the catalog's lock. Only
 * reserving allocates.
 */
final class Listings {
  static final IdleBuffers.Entry[] NO_ENTRIES = {};

  private Listings() {}

  /** For a buffer that is on the device, or else among those of {@code onHost}, or with null for both on disk. */
  static IdleBuffers.Entry[] reserve(SpillableBuffer buffer, DeviceCopy device, IdleBuffers onHost, long priority) {
    if (buffer.length == 0 || device == null && onHost == null) {
      return NO_ENTRIES;
    }
    IdleBuffers.Entry[] entries = new IdleBuffers.Entry[device == null ? 1 : device.budgets.length];
    try {
      for (int index = 0; index < entries.length; index++) {
        entries[index] = (device == null ? onHost : device.budgets[index].idle).reserve(buffer, priority);
      }
      return entries;
    } catch (OutOfMemoryError heapFull) {
      release(entries);
      throw heapFull;
    }
  }

  static void release(IdleBuffers.Entry[] entries) {
    for (int index = 0; index < entries.length && entries[index] != null; index++) {
      entries[index].release();
    }
  }

  static void enqueue(SpillableBuffer buffer, IdleBuffers.Entry[] entries) {
    unlist(buffer);
    release(buffer.entries);
    buffer.entries = entries;
  }

  static void listIfIdle(SpillableBuffer buffer) {
    if (buffer.entries.length > 0 && !buffer.isListed && !buffer.closed && !buffer.moving && buffer.pins == 0) {
      for (IdleBuffers.Entry entry : buffer.entries) {
        entry.list();
      }
      buffer.isListed = true;
      countAsMovable(buffer, buffer.device != null);
    }
  }

  static void unlist(SpillableBuffer buffer) {
    if (buffer.isListed) {
      for (IdleBuffers.Entry entry : buffer.entries) {
        entry.unlist();
      }
      buffer.isListed = false;
    }
  }

  static void countAsMovable(SpillableBuffer buffer, boolean isMovable) {
    if (isMovable != (buffer.movableIn != null)) {
      Budget[] budgets = budgetsOf(buffer);
      for (Budget budget : budgets) {
        budget.movableBytes += (isMovable ? 1 : -1) * budget.counted(buffer.length);
      }
      buffer.movableIn = isMovable ? budgets : null;
    }
  }

  /** Those that it is in, or is just leaving. */
  static Budget[] budgetsOf(SpillableBuffer buffer) {
    return buffer.device != null ? buffer.device.budgets : buffer.movableIn != null ? buffer.movableIn : Budget.NONE;
  }
}
