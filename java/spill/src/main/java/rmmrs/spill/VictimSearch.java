package rmmrs.spill;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import rmmrs.internal.spill.SpillSupport;

/**
 * Finds idle buffers whose leaving brings one request closer to fitting. It runs under the catalog's lock.
 *
 * <p>The pool grows a <em>window</em> of idle buffers and holes around one buffer, its <em>seed</em>. Seeds are tried
 * by priority and age, and the first window that is not wasteful wins.
 */
final class VictimSearch {
  private static final int SEEDS_PER_QUEUE = 32;
  private static final int MOST_SEEDS = 128;
  private static final int FIRST_NEIGHBOURS = 4;
  private static final long ALIGNMENT = 256;

  /** What one search is for. */
  static final class Need {
    /** The request, as the pool consumes it. */
    final long size;
    /** 0 if the pool does not remap. */
    final long chunk;
    /** Whether the place of a buffer matters. If not, any bytes will do. */
    final boolean isPlaced;
    /** A window that costs more is wasteful. */
    long mostCost;
    /** The bytes of the pool that no spilling frees. */
    long unspillable;
    /** Buffers that became idle up to this listing are known to be of no use as seeds. */
    long listedAfter;
    /** The latest listing when the search ran. */
    long listingsSeen;

    Need(long size, long chunk, boolean isPlaced) {
      this.size = aligned(size);
      this.chunk = chunk;
      this.isPlaced = isPlaced;
    }
  }

  /** Buffers that lie side by side, apart from holes. */
  final class Window {
    final List<SpillableBuffer> buffers;
    /** What its leaving makes usable for the request. */
    final long gain;
    private final SpillableBuffer seed;
    private final boolean isLongEnough;
    private long cost;
    private long priority = Long.MIN_VALUE;

    private Window(SpillableBuffer seed, List<SpillableBuffer> buffers, long gain, boolean isLongEnough) {
      this.seed = seed;
      this.buffers = buffers;
      this.gain = gain;
      this.isLongEnough = isLongEnough;
      for (SpillableBuffer buffer : buffers) {
        cost += buffer.length;
        priority = Math.max(priority, buffer.priority);
      }
    }

    private boolean isWasteful() {
      return (cost > need.mostCost || !isLongEnough && cost > 2 * gain) && cost > seed.sparedBytes;
    }

    private boolean isBetterThan(Window other) {
      return priority != other.priority ? priority < other.priority
          : other.isWasteful() && (!isWasteful() || (double) cost / gain < (double) other.cost / other.gain);
    }
  }

  private final IdleBuffers idle;
  private final NavigableMap<Long, SpillableBuffer> byAddress;
  private final Need need;
  /** The most that has somewhere to go. */
  private final long room;
  /** Those whose windows are known to free nothing. */
  private final Set<SpillableBuffer> useless = new HashSet<>();
  private boolean byChunks;
  private boolean hasSkipped;

  VictimSearch(IdleBuffers idle, NavigableMap<Long, SpillableBuffer> byAddress, Need need, long room) {
    this.idle = idle;
    this.byAddress = byAddress;
    this.need = need;
    this.room = room;
  }

  /** Returns null if no buffers' leaving would help. */
  Window run() {
    Window found = searchBothWays();
    if (found == null && hasSkipped) {
      idle.futileSeeds(false).forget();
      idle.futileSeeds(true).forget();
      found = searchBothWays();
    }
    return found;
  }

  private Window searchBothWays() {
    // A long hole saves a remap, but it takes in neighbours whatever their age.
    boolean mayRemap = need.isPlaced && need.chunk > 0 && need.size > need.chunk;
    byChunks = mayRemap && need.size > 2 * need.chunk;
    Window found = search();
    if (found == null && mayRemap) {
      byChunks = !byChunks;
      found = search();
    }
    return found;
  }

  private Window search() {
    useless.clear();
    Map<IdleBuffers.Queue, Integer> tried = new HashMap<>();
    FutileSeeds futile = idle.futileSeeds(byChunks);
    boolean skips = need.listedAfter == 0 && futile.holdsFor(need);
    hasSkipped |= skips;
    IdleBuffers.Cursor seeds = skips ? idle.upTo(room, futile.lowest, futile.upTo, futile.listings)
        : idle.upTo(room, Long.MIN_VALUE, Long.MAX_VALUE, need.listedAfter);
    Window first = null;
    Window best = null;
    int count = 0;
    for (IdleBuffers.Entry entry = seeds.next(); entry != null && count < MOST_SEEDS; entry = seeds.next()) {
      SpillableBuffer seed = entry.buffer;
      if (best != null && (best.priority < seed.priority || best.priority == seed.priority && !best.isWasteful())) {
        break;
      }
      Window window = useless.contains(seed) ? null : around(seed);
      if (window != null) {
        first = first == null ? window : first;
        best = best == null || window.isBetterThan(best) ? window : best;
        count++;
        boolean isTooLong = Long.highestOneBit(seed.length) > need.mostCost;
        if (tried.merge(entry.queue, 1, Integer::sum) == SEEDS_PER_QUEUE || isTooLong) {
          seeds.skipQueue();
        }
      }
    }
    learnFrom(first, best, skips);
    return best;
  }

  private Window around(SpillableBuffer seed) {
    Window window = need.isPlaced ? grow(seed, FIRST_NEIGHBOURS) : new Window(seed, Collections.singletonList(seed),
        Math.min(seed.length, need.size), aligned(seed.length) >= need.size);
    if (window != null && window.gain > 0 && window.cost <= room) {
      return window;
    }
    useless.add(seed);
    if (window != null && !byChunks) {
      useless.addAll(window.buffers);
    }
    return null;
  }

  /** Shows the pool more neighbours for as long as it uses them all, so that the cost follows the window's length. */
  private Window grow(SpillableBuffer seed, int neighbours) {
    List<SpillableBuffer> near = listed(byAddress.headMap(seed.device.address, false).descendingMap(), neighbours);
    Collections.reverse(near);
    int at = near.size();
    near.addAll(listed(byAddress.tailMap(seed.device.address, true), neighbours + 1));
    long[] found = SpillSupport.get().growWindow(LongStream.concat(
        LongStream.of(at, need.size, byChunks ? need.chunk : 0, need.mostCost, room),
        near.stream().flatMapToLong(VictimSearch::describe)).toArray());
    if (found == null) {
      return null;
    } else if (at - found[2] == neighbours || found[3] - 1 - at == neighbours) {
      return grow(seed, 4 * neighbours);
    }
    List<SpillableBuffer> members = near.subList((int) found[0], (int) found[1]);
    // Those that were tried in vain share a chunk with live data. One that reaches into another may yet free that.
    IntStream.range((int) found[2], (int) found[3]).filter(index -> index < found[0] || index >= found[1])
        .mapToObj(near::get).filter(it -> it.device.address / need.chunk == (endOf(it) - 1) / need.chunk)
        .forEach(useless::add);
    return new Window(seed, members, found[4], found[5] != 0);
  }

  private static LongStream describe(SpillableBuffer buffer) {
    return LongStream.of(buffer.device.address, buffer.length, buffer.priority, buffer.entries[0].listedAt);
  }

  private static List<SpillableBuffer> listed(Map<Long, SpillableBuffer> outwards, int most) {
    List<SpillableBuffer> found = new ArrayList<>();
    for (SpillableBuffer next : outwards.values()) {
      if (!next.isListed || found.size() == most) {
        break;
      }
      found.add(next);
    }
    return found;
  }

  /** Both windows are null if there is none. */
  private void learnFrom(Window first, Window best, boolean hasUsedFutileSeeds) {
    // A large, cold buffer goes once as much has been spilled for the second time in its place.
    if (first != best) {
      best.buffers.forEach(buffer -> first.seed.sparedBytes += buffer.wasRestored ? buffer.length : 0);
    }
    // Otherwise every later search would start with the useless ones again.
    if (need.isPlaced && need.listedAfter == 0 && (first == null || first.seed.priority > Long.MIN_VALUE)) {
      long upTo = first == null ? Long.MAX_VALUE : first.seed.priority - 1;
      int passed = (int) useless.stream().filter(buffer -> buffer.priority <= upTo).count();
      idle.futileSeeds(byChunks).note(need, hasUsedFutileSeeds, passed, upTo);
    }
    if (need.isPlaced && first != null) {
      useless.removeIf(buffer -> buffer.priority < first.seed.priority);
      if (useless.size() > SEEDS_PER_QUEUE) {
        for (SpillableBuffer buffer : useless) {
          buffer.entries[0].unlist();
          buffer.entries[0].list();
        }
      }
    }
  }

  static long endOf(SpillableBuffer buffer) {
    return buffer.device.address + aligned(buffer.length);
  }

  private static long aligned(long size) {
    return size + ALIGNMENT - 1 & -ALIGNMENT;
  }
}
