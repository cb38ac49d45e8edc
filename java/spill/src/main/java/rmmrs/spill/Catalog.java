package rmmrs.spill;

import ai.rapids.cudf.HostMemoryBuffer;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.TreeMap;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.LongStream;

/**
 * Where every spillable buffer is, and which may be moved. Its lock is never held across a copy, a file, a device
 * allocation or a wait: a thread <em>claims</em> a buffer, moves it without the lock, and <em>settles</em> it.
 *
 * <p>What undoes a pin or a claim allocates nothing, so that a full heap cannot leave a buffer stuck.
 */
final class Catalog {
  final boolean hasDisk;
  private final long hostLimit;
  private final long waitNanos;
  /** Told, without the lock, when device memory may have become free or spillable. */
  private final Runnable listener;

  private final Set<SpillableBuffer> open = new HashSet<>();
  private final IdleBuffers idleOnDevice = new IdleBuffers();
  private final IdleBuffers idleOnHost = new IdleBuffers();
  /** All that are on the device, idle or not. */
  private final TreeMap<Long, SpillableBuffer> byAddress = new TreeMap<>();
  /** Those on the device that still have their copy on the host. */
  private final Set<SpillableBuffer> duplicated = new LinkedHashSet<>();
  private final Deque<Thread> sleepers = new ArrayDeque<>();
  /** Includes room that is reserved for a buffer on its way. */
  private long hostBytes;
  private long duplicatedBytes;
  private long diskBytes;
  private int claims;
  /** Claims on buffers that were on the device: those under way, and those that have ended. */
  private int leaving;
  volatile long departures;
  private boolean closed;

  Catalog(SpillOptions options, Runnable listener) {
    hostLimit = options.hostLimit;
    hasDisk = !options.directories.isEmpty();
    waitNanos = options.waitNanos;
    this.listener = listener;
  }

  /** Takes in a new buffer with its one place. If this throws, nothing has changed. */
  void add(SpillableBuffer buffer, DeviceCopy device, HostMemoryBuffer host, SpillFile file) {
    synchronized (this) {
      if (closed) {
        throw SpillStore.closedError();
      }
      open.add(buffer);
      try {
        place(buffer, device, host, file);
      } catch (OutOfMemoryError heapFull) {
        open.remove(buffer);
        throw heapFull;
      }
      listIfIdle(buffer);
    }
    listener.run();
  }

  synchronized SpillableBuffer.Location locate(SpillableBuffer buffer) {
    requireOpen(buffer);
    return buffer.device != null ? SpillableBuffer.Location.DEVICE
        : buffer.host != null ? SpillableBuffer.Location.HOST : SpillableBuffer.Location.DISK;
  }

  synchronized void setPriority(SpillableBuffer buffer, long priority) {
    requireOpen(buffer);
    if (buffer.queue != null && priority != buffer.priority) {
      enqueue(buffer, buffer.queue.tier.reserve(priority, buffer.length));
      listIfIdle(buffer);
    }
    buffer.priority = priority;
  }

  /** Waits out a move. Returns null if the buffer is then spilled, and claims it if {@code orClaim}. */
  DeviceCopy pinIfOnDevice(SpillableBuffer buffer, boolean orClaim) {
    for (Deadline deadline = null; ; deadline.sleepOrFail("another thread to move a " + buffer)) {
      synchronized (this) {
        if (!buffer.moving) {
          requireOpen(buffer);
          if (buffer.device != null) {
            unlist(buffer);
            buffer.pins++;
            buffer.sparedBytes = 0;
          } else if (orClaim) {
            claim(buffer);
          }
          return buffer.device;
        }
        sleepers.add(Thread.currentThread());
      }
      deadline = deadline != null ? deadline : new Deadline(waitNanos);
    }
  }

  /** Returns null while it is off the device. */
  synchronized DeviceCopy deviceCopyOf(SpillableBuffer buffer) {
    return buffer.device;
  }

  synchronized boolean isOnDevice(SpillableBuffer buffer) {
    return buffer.device != null && !buffer.moving;
  }

  synchronized void countRestorer(SpillableBuffer buffer, int change) {
    buffer.restorers += change;
    wakeSleepers();
  }

  /** For a thread that got no memory for a buffer, perhaps because another has just got some for the same one. */
  DeviceCopy pinAfterOtherRestorers(SpillableBuffer buffer) {
    await(() -> buffer.restorers == 0 || buffer.device != null, new Deadline(waitNanos));
    return pinIfOnDevice(buffer, false);
  }

  void unpin(SpillableBuffer buffer) {
    boolean isUnused;
    synchronized (this) {
      buffer.pins--;
      isUnused = listOrClaimIfUnused(buffer);
    }
    finishChange(buffer, isUnused);
  }

  /** Claims the next buffer by priority and age that has somewhere to go, if it is of such a size; or returns null. */
  synchronized SpillableBuffer claimOnDevice(long shortest, long longest) {
    SpillableBuffer next = idleOnDevice.upTo(room(), 0).next();
    return next == null || next.length < shortest || next.length > longest ? null : claim(next);
  }

  /** Claims the buffers of the best window for a request; or returns null. */
  synchronized VictimSearch.Window claimFor(VictimSearch.Need need) {
    need.listingsSeen = idleOnDevice.listings();
    VictimSearch.Window window = new VictimSearch(idleOnDevice, byAddress, need, room()).run();
    for (int index = 0; window != null && index < window.buffers.size(); index++) {
      claim(window.buffers.get(index));
    }
    return window;
  }

  /** Returns the start and the end of each idle buffer on the device. */
  synchronized long[] idleBounds() {
    return byAddress.values().stream().filter(buffer -> buffer.isListed)
        .flatMapToLong(buffer -> LongStream.of(buffer.device.address, VictimSearch.endOf(buffer))).toArray();
  }

  /** Claims the idle buffers that have a byte in a range of addresses. */
  synchronized List<SpillableBuffer> claimBetween(long start, long end) {
    Long first = byAddress.floorKey(start);
    List<SpillableBuffer> found = new ArrayList<>(byAddress.subMap(first == null ? start : first, end).values());
    found.removeIf(buffer -> !buffer.isListed || VictimSearch.endOf(buffer) <= start);
    for (int index = 0; index < found.size(); index++) {
      claim(found.get(index));
    }
    return found;
  }

  /** Claims the next buffer to move from the host to disk; or returns null. */
  synchronized SpillableBuffer claimOnHost() {
    SpillableBuffer next = hasDisk ? idleOnHost.upTo(Long.MAX_VALUE, 0).next() : null;
    return next == null ? null : claim(next);
  }

  boolean couldHoldOnHost(long bytes) {
    return bytes <= hostLimit;
  }

  synchronized boolean reserveHost(long bytes) {
    boolean fits = bytes <= hostLimit - hostBytes;
    hostBytes += fits ? bytes : 0;
    return fits;
  }

  synchronized void releaseHost(long bytes) {
    hostBytes -= bytes;
  }

  /** Frees one host copy of a buffer that is on the device. Returns false if there is none. */
  boolean dropADuplicate() {
    SpillableBuffer buffer;
    HostMemoryBuffer host;
    synchronized (this) {
      buffer = duplicated.stream().filter(candidate -> !candidate.moving).findFirst().orElse(null);
      if (buffer == null) {
        return false;
      }
      host = takeHostCopy(buffer);
    }
    freeSpilled(host, null, buffer.length);
    return true;
  }

  /** For a pinned buffer that is about to be written. */
  void dropSpilledCopy(SpillableBuffer buffer) {
    HostMemoryBuffer host;
    SpillFile file;
    synchronized (this) {
      host = takeHostCopy(buffer);
      file = buffer.file;
      buffer.file = null;
    }
    freeSpilled(host, file, buffer.length);
  }

  /** Pins a claimed buffer in its new place. It keeps its spilled copy. If this throws, nothing has changed. */
  synchronized void arriveOnDevice(SpillableBuffer buffer, DeviceCopy device) {
    try {
      if (buffer.host != null) {
        duplicated.add(buffer);
      }
      place(buffer, device, buffer.host, buffer.file);
    } catch (OutOfMemoryError heapFull) {
      duplicated.remove(buffer);
      throw heapFull;
    }
    duplicatedBytes += buffer.host == null ? 0 : buffer.length;
    buffer.wasRestored = true;
    buffer.pins++;
  }

  /** Leaves a claimed buffer only one copy, which it may have had before. If this throws, nothing has changed. */
  synchronized void arriveOffDevice(SpillableBuffer buffer, HostMemoryBuffer host, SpillFile file) {
    place(buffer, null, host, file);
  }

  /** Ends a claim, whether or not the buffer has moved. */
  void settle(SpillableBuffer buffer) {
    boolean isUnused;
    synchronized (this) {
      endClaim(buffer);
      isUnused = listOrClaimIfUnused(buffer);
    }
    finishChange(buffer, isUnused);
  }

  void close(SpillableBuffer buffer) {
    boolean isUnused;
    synchronized (this) {
      unlist(buffer);
      buffer.closed = true;
      isUnused = listOrClaimIfUnused(buffer);
    }
    finishChange(buffer, isUnused);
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
    Deadline deadline = new Deadline(waitNanos);
    if (!await(() -> claims == 0, deadline)) {
      deadline.sleepOrFail("other threads to finish spilling");
    }
    return left.size();
  }

  /** Returns how many moves off the device have ended, once that is not {@code known} or none is under way. */
  long awaitDeparture(long known, Deadline deadline) {
    await(() -> departures != known || leaving == 0, deadline);
    return departures;
  }

  synchronized long spillableBytes() {
    return idleOnDevice.bytes();
  }

  synchronized long hostBytes() {
    return hostBytes;
  }

  synchronized long diskBytes() {
    return diskBytes;
  }

  private long room() {
    return hasDisk ? Long.MAX_VALUE : hostLimit - hostBytes + duplicatedBytes;
  }

  /** Returns whether the condition, which is read under the lock, came true in time. */
  private boolean await(BooleanSupplier condition, Deadline deadline) {
    while (true) {
      synchronized (this) {
        if (condition.getAsBoolean()) {
          return true;
        } else if (deadline.hasPassed()) {
          return false;
        }
        sleepers.add(Thread.currentThread());
      }
      deadline.sleep();
    }
  }

  private void wakeSleepers() {
    while (!sleepers.isEmpty()) {
      LockSupport.unpark(sleepers.poll());
    }
  }

  /** For a buffer that is not listed. What can fail on a full heap comes first. */
  private void place(SpillableBuffer buffer, DeviceCopy device, HostMemoryBuffer host, SpillFile file) {
    IdleBuffers tier = buffer.length == 0 ? null : device != null ? idleOnDevice : host != null ? idleOnHost : null;
    IdleBuffers.Queue queue = tier == null ? null : tier.reserve(buffer.priority, buffer.length);
    if (tier == idleOnDevice) {
      try {
        byAddress.put(device.address, buffer);
      } catch (OutOfMemoryError heapFull) {
        tier.release(queue);
        throw heapFull;
      }
    } else if (buffer.device != null) {
      byAddress.remove(buffer.device.address);
      duplicatedBytes -= duplicated.remove(buffer) ? buffer.length : 0;
    }
    enqueue(buffer, queue);
    diskBytes += file != null && file != buffer.file ? buffer.length : 0;
    buffer.device = device;
    buffer.host = host;
    buffer.file = file;
  }

  private void enqueue(SpillableBuffer buffer, IdleBuffers.Queue queue) {
    unlist(buffer);
    if (buffer.queue != null) {
      buffer.queue.tier.release(buffer.queue);
    }
    buffer.queue = queue;
  }

  private HostMemoryBuffer takeHostCopy(SpillableBuffer buffer) {
    HostMemoryBuffer host = buffer.host;
    buffer.host = null;
    duplicatedBytes -= duplicated.remove(buffer) ? buffer.length : 0;
    return host;
  }

  /** Returns whether the buffer is closed and unused. It is then claimed, so that a failing allocation waits for it. */
  private boolean listOrClaimIfUnused(SpillableBuffer buffer) {
    boolean isUnused = buffer.closed && buffer.pins == 0 && !buffer.moving && open.remove(buffer);
    if (isUnused) {
      claim(buffer);
    }
    listIfIdle(buffer);
    return isUnused;
  }

  private void finishChange(SpillableBuffer buffer, boolean isUnused) {
    try {
      if (isUnused) {
        discard(buffer);
      }
    } finally {
      listener.run();
    }
  }

  private void discard(SpillableBuffer buffer) {
    DeviceCopy device = buffer.device;
    HostMemoryBuffer host = buffer.host;
    SpillFile file = buffer.file;
    arriveOffDevice(buffer, null, null);
    try {
      if (device != null) {
        device.free();
      }
    } finally {
      try {
        freeSpilled(host, file, buffer.length);
      } finally {
        endClaim(buffer);
      }
    }
  }

  /** Frees a copy that no buffer has any more. Either may be null. */
  void freeSpilled(HostMemoryBuffer host, SpillFile file, long length) {
    if (host != null) {
      Mover.closeAllReferences(host);
      releaseHost(length);
    } else if (file != null) {
      synchronized (this) {
        diskBytes -= length;
      }
      file.delete();
    }
  }

  private SpillableBuffer claim(SpillableBuffer buffer) {
    unlist(buffer);
    buffer.moving = true;
    buffer.isLeaving = buffer.device != null;
    claims++;
    leaving += buffer.isLeaving ? 1 : 0;
    return buffer;
  }

  private synchronized void endClaim(SpillableBuffer buffer) {
    buffer.moving = false;
    claims--;
    leaving -= buffer.isLeaving ? 1 : 0;
    departures += buffer.isLeaving ? 1 : 0;
    wakeSleepers();
  }

  private void listIfIdle(SpillableBuffer buffer) {
    if (buffer.queue != null && !buffer.isListed && !buffer.closed && !buffer.moving && buffer.pins == 0) {
      buffer.queue.tier.list(buffer);
      countAsSpillable(buffer, buffer.length);
    }
  }

  private void unlist(SpillableBuffer buffer) {
    if (buffer.isListed) {
      buffer.queue.tier.unlist(buffer);
      countAsSpillable(buffer, -buffer.length);
    }
  }

  /** Without a disk, the host may have no room for it. */
  private void countAsSpillable(SpillableBuffer buffer, long bytes) {
    if (hasDisk && buffer.device != null && buffer.device.payer != null) {
      buffer.device.payer.spillableBytes.addAndGet(bytes);
    }
  }

  private void requireOpen(SpillableBuffer buffer) {
    if (buffer.closed) {
      throw new IllegalStateException("The " + buffer + " is closed" + (closed ? ", as is its store"
          : ". One that is made in a task is closed with that task, unless outliveTask() is called"));
    }
  }
}
