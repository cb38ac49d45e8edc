package rmmrs.spill;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.TreeMap;

/**
 * The buffers of one tier that are neither pinned nor moving, by priority and age. Each octave of sizes has its own
 * queues, so that a search can pass over sizes that do not suit it. The catalog guards this.
 *
 * <p>A buffer reserves its queue when it enters the tier. Listing and unlisting allocate nothing, and so cannot fail
 * on a full heap.
 */
final class IdleBuffers {
  private final TreeMap<Queue, Queue> queues = new TreeMap<>();
  private long bytes;
  private long listings;

  /** The idle buffers of one priority and octave, linked from the least recently used. */
  static final class Queue implements Comparable<Queue> {
    final IdleBuffers tier;
    private final long priority;
    private final int octave;
    private int reservations;
    private SpillableBuffer oldest;
    private SpillableBuffer newest;
    /** No buffer here is shorter. */
    private long shortest = Long.MAX_VALUE;

    private Queue(IdleBuffers tier, long priority, long length) {
      this.tier = tier;
      this.priority = priority;
      octave = Long.numberOfLeadingZeros(length);
    }

    @Override
    public int compareTo(Queue other) {
      return priority != other.priority ? Long.compare(priority, other.priority) : other.octave - octave;
    }
  }

  /** Goes through the buffers up to some length, lowest priority first, and then oldest first. */
  final class Cursor {
    private final long longest;
    private final long listedAfter;
    private final Iterator<Queue> rest = queues.keySet().iterator();
    private Queue nextQueue = rest.hasNext() ? rest.next() : null;
    /** The next buffer of each queue of the present priority. */
    private final List<SpillableBuffer> heads = new ArrayList<>();
    private int lastTaken;

    private Cursor(long longest, long listedAfter) {
      this.longest = longest;
      this.listedAfter = listedAfter;
    }

    /** Returns null at the end. */
    SpillableBuffer next() {
      heads.removeIf(head -> head == null);
      while (heads.isEmpty() && nextQueue != null) {
        for (long priority = nextQueue.priority; nextQueue != null && nextQueue.priority == priority; ) {
          SpillableBuffer head = firstThatFits(nextQueue);
          if (head != null) {
            heads.add(head);
          }
          nextQueue = rest.hasNext() ? rest.next() : null;
        }
      }
      if (heads.isEmpty()) {
        return null;
      }
      lastTaken = 0;
      for (int index = 1; index < heads.size(); index++) {
        lastTaken = heads.get(index).listedAt < heads.get(lastTaken).listedAt ? index : lastTaken;
      }
      SpillableBuffer taken = heads.get(lastTaken);
      SpillableBuffer following = taken.newer;
      while (following != null && following.length > longest) {
        following = following.newer;
      }
      heads.set(lastTaken, following);
      return taken;
    }

    /** Leaves out the younger buffers of the last one's priority and octave. */
    void skipQueue() {
      heads.set(lastTaken, null);
    }

    private SpillableBuffer firstThatFits(Queue queue) {
      if (queue.shortest > longest) {
        return null;
      }
      if (listedAfter > 0) {
        SpillableBuffer first = null;
        for (SpillableBuffer buffer = queue.newest; buffer != null && buffer.listedAt > listedAfter; ) {
          first = buffer.length <= longest ? buffer : first;
          buffer = buffer.older;
        }
        return first;
      }
      long shortest = Long.MAX_VALUE;
      for (SpillableBuffer buffer = queue.oldest; buffer != null; buffer = buffer.newer) {
        if (buffer.length <= longest) {
          return buffer;
        }
        shortest = Math.min(shortest, buffer.length);
      }
      queue.shortest = shortest;
      return null;
    }
  }

  Queue reserve(long priority, long length) {
    Queue queue = queues.computeIfAbsent(new Queue(this, priority, length), made -> made);
    queue.reservations++;
    return queue;
  }

  void release(Queue queue) {
    if (--queue.reservations == 0) {
      queues.remove(queue);
    }
  }

  /** Makes a buffer the newest of its queue. */
  void list(SpillableBuffer buffer) {
    Queue queue = buffer.queue;
    buffer.older = queue.newest;
    if (queue.newest == null) {
      queue.oldest = buffer;
    } else {
      queue.newest.newer = buffer;
    }
    queue.newest = buffer;
    queue.shortest = Math.min(queue.shortest, buffer.length);
    buffer.isListed = true;
    buffer.listedAt = ++listings;
    bytes += buffer.length;
  }

  void unlist(SpillableBuffer buffer) {
    if (buffer.older == null) {
      buffer.queue.oldest = buffer.newer;
    } else {
      buffer.older.newer = buffer.newer;
    }
    if (buffer.newer == null) {
      buffer.queue.newest = buffer.older;
    } else {
      buffer.newer.older = buffer.older;
    }
    buffer.older = null;
    buffer.newer = null;
    buffer.isListed = false;
    bytes -= buffer.length;
  }

  /** {@code listedAfter} is an earlier result of {@link #listings}, or 0. The buffers must not change meanwhile. */
  Cursor upTo(long longest, long listedAfter) {
    return new Cursor(longest, listedAfter);
  }

  long bytes() {
    return bytes;
  }

  long listings() {
    return listings;
  }
}
