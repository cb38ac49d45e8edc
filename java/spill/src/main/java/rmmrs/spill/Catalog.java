package rmmrs.spill;

import ai.rapids.cudf.HostMemoryBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;

/**
 * Where every spillable buffer is, and which may be moved. Its lock is never held across a copy, a file or an
 * allocation: a thread <em>claims</em> a buffer, moves it without the lock, and <em>settles</em> it.
 */
final class Catalog {
  private final long hostLimit;
  private final long waitNanos;
  /** Told, without the lock, when device memory may have become free or spillable. */
  private final Runnable listener;

  private final Set<SpillableBuffer> open = new HashSet<>();
  // Neither pinned nor claimed; the least recently used comes first.
  private final Set<SpillableBuffer> idleOnDevice = new LinkedHashSet<>();
  private final Set<SpillableBuffer> idleOnHost = new LinkedHashSet<>();
  private long idleDeviceBytes;
  /** Includes room that is reserved for a buffer on its way. */
  private long hostBytes;
  private long diskBytes;
  private int claims;
  private long settlements;
  private boolean closed;

  Catalog(SpillOptions options, Runnable listener) {
    hostLimit = options.hostLimit;
    waitNanos = options.waitNanos;
    this.listener = listener;
  }

  /** Returns false, with nothing changed, once the catalog is closed. */
  boolean add(SpillableBuffer buffer) {
    synchronized (this) {
      if (closed) {
        return false;
      }
      open.add(buffer);
      listIfIdle(buffer);
    }
    listener.run();
    return true;
  }

  synchronized SpillableBuffer.Location locate(SpillableBuffer buffer) {
    requireOpen(buffer);
    return buffer.device != null ? SpillableBuffer.Location.DEVICE
        : buffer.host != null ? SpillableBuffer.Location.HOST : SpillableBuffer.Location.DISK;
  }

  /** Waits out a move. Returns null if the buffer is then spilled. */
  synchronized DeviceCopy pinIfOnDevice(SpillableBuffer buffer) {
    if (buffer.moving) {
      for (Deadline deadline = new Deadline(waitNanos); buffer.moving; ) {
        deadline.sleepOrFail(this, "another thread to move a " + buffer);
      }
    }
    requireOpen(buffer);
    if (buffer.device != null) {
      unlist(buffer);
      buffer.pins++;
    }
    return buffer.device;
  }

  /** The same, but a spilled buffer is claimed. */
  synchronized DeviceCopy pinOrClaim(SpillableBuffer buffer) {
    DeviceCopy pinned = pinIfOnDevice(buffer);
    if (pinned == null) {
      claim(buffer);
    }
    return pinned;
  }

  synchronized boolean isOnDevice(SpillableBuffer buffer) {
    return buffer.device != null && !buffer.moving;
  }

  synchronized void countRestorer(SpillableBuffer buffer, int change) {
    buffer.restorers += change;
    notifyAll();
  }

  /** For a thread that got no memory for a buffer, perhaps because another has just got some for the same one. */
  synchronized DeviceCopy pinAfterOtherRestorers(SpillableBuffer buffer) {
    Deadline deadline = new Deadline(waitNanos);
    while (buffer.restorers > 0 && buffer.device == null && !deadline.hasPassed()) {
      deadline.sleepOn(this, Long.MAX_VALUE);
    }
    return pinIfOnDevice(buffer);
  }

  void unpin(SpillableBuffer buffer) {
    change(buffer, () -> buffer.pins--);
  }

  /** Claims the least recently used buffer on the device, if {@code mustFitHost} the first that does; or null. */
  synchronized SpillableBuffer claimOnDevice(boolean mustFitHost) {
    for (SpillableBuffer buffer : idleOnDevice) {
      if (!mustFitHost || buffer.length <= hostLimit - hostBytes) {
        return claim(buffer);
      }
    }
    return null;
  }

  /** Claims the next buffer to move from the host to make room for {@code bytes}; null if that cannot help. */
  synchronized SpillableBuffer claimOnHost(long bytes) {
    return bytes > hostLimit || idleOnHost.isEmpty() ? null : claim(idleOnHost.iterator().next());
  }

  synchronized boolean reserveHost(long bytes) {
    boolean fits = bytes <= hostLimit - hostBytes;
    hostBytes += fits ? bytes : 0;
    return fits;
  }

  synchronized void releaseHost(long bytes) {
    hostBytes -= bytes;
  }

  /** Gives a claimed buffer its one new place, and frees the old. One that arrives on the device is pinned. */
  void relocate(SpillableBuffer buffer, DeviceCopy device, HostMemoryBuffer host, SpillFile file) {
    DeviceCopy leftDevice = buffer.device;
    HostMemoryBuffer leftHost = buffer.host;
    SpillFile leftFile = buffer.file;
    synchronized (this) {
      buffer.device = device;
      buffer.host = host;
      buffer.file = file;
      buffer.pins += device == null ? 0 : 1;
      diskBytes += file == null ? 0 : buffer.length;
    }
    if (leftDevice != null) {
      leftDevice.freeIdle();
    }
    freeSpilled(leftHost, leftFile, buffer.length);
  }

  /** Ends a claim, whether or not the buffer has moved. */
  void settle(SpillableBuffer buffer) {
    change(buffer, () -> endClaim(buffer));
  }

  void close(SpillableBuffer buffer) {
    change(buffer, () -> {
      unlist(buffer);
      buffer.closed = true;
    });
  }

  /** Closes every buffer, waits for the moves under way, and returns how many buffers were open. */
  int closeAll() {
    List<SpillableBuffer> left;
    synchronized (this) {
      closed = true;
      left = new ArrayList<>(open);
      left.removeIf(buffer -> buffer.closed);
    }
    left.forEach(SpillableBuffer::close);
    synchronized (this) {
      for (Deadline deadline = new Deadline(waitNanos); claims > 0; ) {
        deadline.sleepOrFail(this, "other threads to finish spilling");
      }
    }
    return left.size();
  }

  /** Returns the number of moves that have ended, once that is not {@code known}, none is under way or time is up. */
  synchronized long awaitSettlement(long known, Deadline deadline) {
    while (settlements == known && claims > 0 && !deadline.hasPassed()) {
      deadline.sleepOn(this, Long.MAX_VALUE);
    }
    return settlements;
  }

  synchronized long spillableBytes() {
    return idleDeviceBytes;
  }

  synchronized long hostBytes() {
    return hostBytes;
  }

  synchronized long diskBytes() {
    return diskBytes;
  }

  /** Applies a change under the lock, and then frees the buffer if that has left it closed and unused. */
  private void change(SpillableBuffer buffer, Runnable update) {
    boolean discard;
    synchronized (this) {
      update.run();
      discard = buffer.closed && buffer.pins == 0 && !buffer.moving && open.remove(buffer);
      if (discard) {
        // As a claim, so that a failing allocation waits for this memory too.
        claim(buffer);
      }
      listIfIdle(buffer);
    }
    try {
      if (discard) {
        discard(buffer);
      }
    } finally {
      listener.run();
    }
  }

  private void discard(SpillableBuffer buffer) {
    try {
      if (buffer.device != null) {
        buffer.device.free();
      }
      freeSpilled(buffer.host, buffer.file, buffer.length);
    } finally {
      endClaim(buffer);
    }
  }

  private void freeSpilled(HostMemoryBuffer host, SpillFile file, long length) {
    if (host != null) {
      host.close();
      releaseHost(length);
    } else if (file != null) {
      file.delete();
      synchronized (this) {
        diskBytes -= length;
      }
    }
  }

  private SpillableBuffer claim(SpillableBuffer buffer) {
    unlist(buffer);
    buffer.moving = true;
    claims++;
    return buffer;
  }

  private synchronized void endClaim(SpillableBuffer buffer) {
    buffer.moving = false;
    claims--;
    settlements++;
    notifyAll();
  }

  private void listIfIdle(SpillableBuffer buffer) {
    if (buffer.closed || buffer.moving || buffer.pins > 0 || buffer.length == 0) {
      return;
    }
    if (buffer.host != null) {
      idleOnHost.add(buffer);
    } else if (buffer.device != null && idleOnDevice.add(buffer)) {
      idleDeviceBytes += buffer.length;
    }
  }

  private void unlist(SpillableBuffer buffer) {
    idleOnHost.remove(buffer);
    if (idleOnDevice.remove(buffer)) {
      idleDeviceBytes -= buffer.length;
    }
  }

  private void requireOpen(SpillableBuffer buffer) {
    if (buffer.closed) {
      throw new IllegalStateException("The " + buffer + " is closed" + (closed ? ", as is its store"
          : ". One that is made in a task is closed with that task, unless outliveTask() is called"));
    }
  }
}
