package rmmrs.spill;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.TreeMap;

/**
 * The buffers of one budget, or on the host, that are neither pinned nor moving, by priority and age. Each octave of
 * sizes has its own queues, so that a search can pass over sizes that do not suit it. The catalog guards this.
 *
 * <p>A buffer reserves its entry when it arrives. Listing and unlisting allocate nothing, and so cannot fail
 * on a full heap.
 */
final class IdleBuffers {
  private final TreeMap<Queue, Queue> queues = new TreeMap<>();
  private long bytes;
  private long listings;
  /** How many buffers all searches together have looked at. */
  long examined;
  private final FutileSeeds[] futile = {new FutileSeeds(), new FutileSeeds()};

  /** One buffer's place in a queue. */
  static final class Entry {
    final SpillableBuffer buffer;
    final Queue queue;
    long listedAt;
    private Entry older;
    private Entry newer;

    private Entry(SpillableBuffer buffer, Queue queue) {
      this.buffer = buffer;
      this.queue = queue;
    }

    /** Makes it the newest of its queue. */
    void list() {
      older = queue.newest;
      if (older == null) {
        queue.oldest = this;
      } else {
        older.newer = this;
      }
      queue.newest = this;
      queue.shortest = Math.min(queue.shortest, buffer.length);
      listedAt = ++queue.owner.listings;
      queue.owner.bytes += buffer.length;
      for (FutileSeeds known : queue.owner.futile) {
        known.onListed(queue.priority);
      }
    }

    void unlist() {
      if (older == null) {
        queue.oldest = newer;
      } else {
        older.newer = newer;
      }
      if (newer == null) {
        queue.newest = older;
      } else {
        newer.older = older;
      }
      older = null;
      newer = null;
      queue.owner.bytes -= buffer.length;
    }

    void release() {
      if (--queue.reservations == 0) {
        queue.owner.queues.remove(queue);
      }
    }
  }

  /** The idle buffers of one priority and octave, linked from the least recently used. */
  static final class Queue implements Comparable<Queue> {
    private final IdleBuffers owner;
    private final long priority;
    private final int octave;
    private int reservations;
    private Entry oldest;
    private Entry newest;
    /** No buffer here is shorter. */
    private long shortest = Long.MAX_VALUE;

    private Queue(IdleBuffers owner, long priority, long length) {
      this.owner = owner;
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
    private final long searchedUpTo;
    private final Iterator<Queue> rest;
    private Queue nextQueue;
    /** The next buffer of each queue of the present priority. */
    private final List<Entry> heads = new ArrayList<>();
    private int lastTaken;

    private Cursor(long longest, long lowestPriority, long searchedUpTo, long listedAfter) {
      this.longest = longest;
      this.searchedUpTo = searchedUpTo;
      this.listedAfter = listedAfter;
      rest = queues.tailMap(new Queue(null, lowestPriority, 0), true).keySet().iterator();
      nextQueue = rest.hasNext() ? rest.next() : null;
    }

    /** Returns null at the end. */
    Entry next() {
      heads.removeIf(head -> head == null);
      while (heads.isEmpty() && nextQueue != null) {
        for (long priority = nextQueue.priority; nextQueue != null && nextQueue.priority == priority; ) {
          Entry head = firstThatFits(nextQueue);
          if (head != null) {
            heads.add(head);
          }
          nextQueue = rest.hasNext() ? rest.next() : null;
        }
      }
      if (heads.isEmpty()) {
        return null;
      }
      examined++;
      lastTaken = 0;
      for (int index = 1; index < heads.size(); index++) {
        lastTaken = heads.get(index).listedAt < heads.get(lastTaken).listedAt ? index : lastTaken;
      }
      Entry taken = heads.get(lastTaken);
      Entry following = taken.newer;
      while (following != null && following.buffer.length > longest) {
        following = following.newer;
      }
      heads.set(lastTaken, following);
      return taken;
    }

    /** Leaves out the younger buffers of the last one's priority and octave. */
    void skipQueue() {
      heads.set(lastTaken, null);
    }

    private Entry firstThatFits(Queue queue) {
      if (queue.shortest > longest) {
        return null;
      }
      if (listedAfter > 0 && queue.priority <= searchedUpTo) {
        Entry first = null;
        for (Entry entry = queue.newest; entry != null && entry.listedAt > listedAfter; entry = entry.older) {
          first = entry.buffer.length <= longest ? entry : first;
        }
        return first;
      }
      long shortest = Long.MAX_VALUE;
      for (Entry entry = queue.oldest; entry != null; entry = entry.newer) {
        if (entry.buffer.length <= longest) {
          return entry;
        }
        shortest = Math.min(shortest, entry.buffer.length);
      }
      queue.shortest = shortest;
      return null;
    }
  }

  Entry reserve(SpillableBuffer buffer, long priority) {
    Entry entry = new Entry(buffer, queues.computeIfAbsent(new Queue(this, priority, buffer.length), made -> made));
    entry.queue.reservations++;
    return entry;
  }

  /** Returns the next to leave among those up to a length, or null. */
  SpillableBuffer first(long longest) {
    Entry first = upTo(longest, Long.MIN_VALUE, 0, 0).next();
    return first == null ? null : first.buffer;
  }

  /**
   * The buffers must not change while the result is in use.
   *
   * @param searchedUpTo up to this priority, only those that were listed after {@code listedAfter} are wanted
   * @param listedAfter an earlier result of {@link #listings}, or 0
   */
  Cursor upTo(long longest, long lowestPriority, long searchedUpTo, long listedAfter) {
    return new Cursor(longest, lowestPriority, searchedUpTo, listedAfter);
  }

  FutileSeeds futileSeeds(boolean byChunks) {
    return futile[byChunks ? 1 : 0];
  }

  long bytes() {
    return bytes;
  }

  long listings() {
    return listings;
  }
}
