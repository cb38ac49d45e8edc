package rmmrs.internal.leaks;

import java.util.Arrays;
import java.util.Objects;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.Consumer;
import java.util.stream.Stream;

/**
 * One thread's ids, and its slots for the {@link Registration} of each open object.
 *
 * <p>Only the owning thread fills a slot, and only one that it saw empty; only the one caller that claimed a
 * registration empties it. So slots need no lock.
 */
public class Slots {
  /**
   * The longs on either side of counters that a thread writes all the time. The collector puts objects of different
   * threads into one cache line.
   */
  public static final int PADDING = 8;

  private static final int IDS_PER_BLOCK = 1 << 16;
  private static final int FIRST_SLOTS = 64;
  private static final AtomicLong NEXT_ID_BLOCK = new AtomicLong();

  private static final int NEXT_ID = PADDING;
  /** How many slots the search for empty ones has passed in all. */
  private static final int CURSOR = PADDING + 1;
  private static final int FILLED_THIS_PASS = PADDING + 2;
  private final long[] counters = new long[FILLED_THIS_PASS + 1 + PADDING];

  /** Slots never move, so growth adds a segment. */
  private volatile Registration[][] segments = {new Registration[FIRST_SLOTS]};
  private Registration[] segment = segments[0];
  private int segmentIndex;
  /** The cursor at the segment's first slot, and at the first slot of all. */
  private long segmentStart;
  private long passStart;
  private int capacity = FIRST_SLOTS;

  /** Where the search for an empty slot was at some time. */
  public static final class Mark {
    private final long cursor;
    private final int slot;
    private final int capacity;

    private Mark(long cursor, int slot, int capacity) {
      this.cursor = cursor;
      this.slot = slot;
      this.capacity = capacity;
    }
  }

  public final long nextId() {
    long id = counters[NEXT_ID];
    if (id % IDS_PER_BLOCK == 0) {
      id = NEXT_ID_BLOCK.getAndAdd(IDS_PER_BLOCK);
    }
    counters[NEXT_ID] = id + 1;
    return id;
  }

  /** Returns an index into {@link #slots()}. */
  public final int findEmptySlot() {
    int index = (int) (counters[CURSOR] - segmentStart);
    while (true) {
      Registration[] slots = segment;
      for (; index < slots.length; index++) {
        if (slots[index] == null) {
          counters[CURSOR] = segmentStart + index + 1;
          counters[FILLED_THIS_PASS]++;
          return index;
        }
      }
      advanceSegment();
      index = 0;
    }
  }

  public final Registration[] slots() {
    return segment;
  }

  public final Registration[][] segments() {
    return segments;
  }

  /** Another thread may read a stale value, of this and the next. */
  public final int capacity() {
    return capacity;
  }

  /** It rises whenever a slot is filled. */
  public final long slotsPassed() {
    return counters[CURSOR];
  }

  public final Registration[][] copySegments() {
    return Arrays.stream(segments).map(Registration[]::clone).toArray(Registration[][]::new);
  }

  public static Stream<Object> cleanersIn(Registration[][] segments) {
    return Arrays.stream(segments).flatMap(Arrays::stream).filter(Objects::nonNull).map(entry -> entry.cleaner);
  }

  public final boolean isEmpty() {
    return Arrays.stream(segments).allMatch(slots -> Arrays.stream(slots).allMatch(Objects::isNull));
  }

  public final Mark mark() {
    return new Mark(counters[CURSOR], (int) (counters[CURSOR] - passStart), capacity);
  }

  /** Sees the cleaners made since the mark, and perhaps older ones. It costs no more than finding their slots did. */
  public final void forEachSince(Mark mark, Consumer<Object> action) {
    long passed = counters[CURSOR] - mark.cursor;
    if (passed >= mark.capacity) {
      forEachInSlots(0, Long.MAX_VALUE, action);
    } else {
      forEachInSlots(0, forEachInSlots(mark.slot, passed, action), action);
    }
  }

  /** Sees the cleaners of that many slots in a row, which start at random. */
  protected final void forSome(int count, Consumer<Object> action) {
    forEachInSlots(ThreadLocalRandom.current().nextInt(Math.max(1, capacity - count)), count, action);
  }

  /** Returns how much of {@code count} lies beyond the last slot. */
  private long forEachInSlots(int first, long count, Consumer<Object> action) {
    for (Registration[] slots : segments) {
      for (int index = first; index < slots.length && count > 0; index++, count--) {
        Registration registration = slots[index];
        if (registration != null) {
          action.accept(registration.cleaner);
        }
      }
      first = Math.max(0, first - slots.length);
    }
    return count;
  }

  /** Grows after a pass that found under a third of the slots empty, which keeps searches short. */
  private void advanceSegment() {
    Registration[][] known = segments;
    int next = segmentIndex + 1;
    if (next == known.length) {
      if (counters[FILLED_THIS_PASS] * 3 < capacity) {
        known = Arrays.copyOf(known, next + 1);
        known[next] = new Registration[capacity / 2 + FIRST_SLOTS];
        capacity += known[next].length;
        segments = known;
      } else {
        next = 0;
      }
      counters[FILLED_THIS_PASS] = 0;
    }
    segmentIndex = next;
    segmentStart += segment.length;
    passStart = next == 0 ? segmentStart : passStart;
    counters[CURSOR] = segmentStart;
    if (segment != known[next]) {
      segment = known[next];
    }
  }
}
