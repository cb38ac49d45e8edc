package rmmrs.spill;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.Set;
import rmmrs.internal.SpillSupport;

/**
 * Finds idle buffers whose leaving brings one request closer to fitting. It runs under the catalog's lock.
 *
 * <p>The pool can use a hole that is as long as the request, or any wholly free chunks. So each candidate is a
 * <em>window</em> of idle buffers and holes that is grown around one buffer, its <em>seed</em>, until it is one of
 * those. Seeds are tried by priority and age, and the first window that is not wasteful wins.
 */
final class VictimSearch {
  private static final int SEEDS_PER_QUEUE = 32;
  private static final int MOST_SEEDS = 128;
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
    long budget;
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
    final List<SpillableBuffer> buffers = new ArrayList<>();
    private long start;
    private long end;
    private long cost;
    private long priority = Long.MIN_VALUE;
    /** The whole chunks of its holes. */
    private long freeAlready;

    /** What its leaving makes usable for the request. */
    long gain() {
      return !need.isPlaced ? Math.min(cost, need.size) : isLongEnough() ? need.size
          : byChunks ? wholeChunks(start, end) - freeAlready : 0;
    }

    private boolean isLongEnough() {
      return end - start >= need.size;
    }

    private boolean isWasteful() {
      return (cost > need.budget || !isLongEnough() && cost > 2 * gain()) && cost > buffers.get(0).sparedBytes;
    }

    private boolean isBetterThan(Window other) {
      return priority != other.priority ? priority < other.priority
          : other.isWasteful() && (!isWasteful() || (double) cost / gain() < (double) other.cost / other.gain());
    }

    private void add(SpillableBuffer buffer) {
      start = buffers.isEmpty() ? buffer.device.address : Math.min(start, buffer.device.address);
      end = Math.max(end, endOf(buffer));
      cost += buffer.length;
      priority = Math.max(priority, buffer.priority);
      buffers.add(buffer);
    }

    /** Takes in the hole on one side, and returns the buffer that comes next if that could leave too. */
    private SpillableBuffer neighbour(boolean above) {
      SpillableBuffer next = touching(above);
      if (next == null) {
        long hole = Math.max(0, SpillSupport.get().freeBytesBeside(above ? end : start, above));
        freeAlready += above ? wholeChunks(end, end + hole) : wholeChunks(start - hole, start);
        start -= above ? 0 : hole;
        end += above ? hole : 0;
        next = hole == 0 ? null : touching(above);
      }
      return next != null && next.isListed && next.length <= room - cost ? next : null;
    }

    private SpillableBuffer touching(boolean above) {
      if (above) {
        return byAddress.get(end);
      }
      Map.Entry<Long, SpillableBuffer> below = byAddress.lowerEntry(start);
      return below != null && endOf(below.getValue()) == start ? below.getValue() : null;
    }

    private void growToTheRequest() {
      SpillableBuffer below = isLongEnough() ? null : neighbour(false);
      SpillableBuffer above = isLongEnough() ? null : neighbour(true);
      while (!isLongEnough() && (below != null || above != null)) {
        if (below == null || above != null && isBetterVictim(above, below)) {
          add(above);
          above = neighbour(true);
        } else {
          add(below);
          below = neighbour(false);
        }
      }
    }

    private boolean isBetterVictim(SpillableBuffer one, SpillableBuffer other) {
      if (Math.max(priority, one.priority) != Math.max(priority, other.priority)) {
        return one.priority < other.priority;
      }
      return cost + Math.max(one.length, other.length) > need.budget ? one.length < other.length
          : one.listedAt < other.listedAt;
    }

    /** A seed that frees most of its own size goes alone. Any other takes along what shares its chunks. */
    private void growToChunks(SpillableBuffer seed) {
      if (isLongEnough()) {
        return;
      }
      SpillableBuffer below = neighbour(false);
      SpillableBuffer above = neighbour(true);
      if (isLongEnough() || 2 * gain() >= cost) {
        return;
      }
      growTo(floor(seed.device.address), below, false);
      growTo(floor(endOf(seed) + need.chunk - 1), above, true);
    }

    /** Leaves the window as it was if something that cannot leave is in the way. */
    private void growTo(long edge, SpillableBuffer first, boolean above) {
      int count = buffers.size();
      long[] before = {start, end, cost, priority, freeAlready};
      for (SpillableBuffer next = first; next != null && (above ? end < edge : start > edge); ) {
        add(next);
        next = neighbour(above);
      }
      if (above ? end < edge : start > edge) {
        List<SpillableBuffer> taken = buffers.subList(count, buffers.size());
        taken.stream().filter(buffer -> floor(buffer.device.address) == floor(endOf(buffer) - 1))
            .forEach(useless::add);
        taken.clear();
        start = before[0];
        end = before[1];
        cost = before[2];
        priority = before[3];
        freeAlready = before[4];
      }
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

  VictimSearch(IdleBuffers idle, NavigableMap<Long, SpillableBuffer> byAddress, Need need, long room) {
    this.idle = idle;
    this.byAddress = byAddress;
    this.need = need;
    this.room = room;
  }

  /** Returns null if no buffers' leaving would help. */
  Window run() {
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
    IdleBuffers.Cursor seeds = idle.upTo(room, need.listedAfter);
    Window first = null;
    Window best = null;
    int count = 0;
    for (SpillableBuffer seed = seeds.next(); seed != null && count < MOST_SEEDS; seed = seeds.next()) {
      if (best != null && (best.priority < seed.priority || best.priority == seed.priority && !best.isWasteful())) {
        break;
      }
      Window window = useless.contains(seed) ? null : around(seed);
      if (window != null) {
        first = first == null ? window : first;
        best = best == null || window.isBetterThan(best) ? window : best;
        count++;
        boolean isTooLong = Long.highestOneBit(seed.length) > need.budget;
        if (tried.merge(seed.queue, 1, Integer::sum) == SEEDS_PER_QUEUE || isTooLong) {
          seeds.skipQueue();
        }
      }
    }
    if (best != null) {
      learnFrom(first, best);
    }
    return best;
  }

  private Window around(SpillableBuffer seed) {
    Window window = new Window();
    window.add(seed);
    if (byChunks) {
      window.growToChunks(seed);
    } else if (need.isPlaced) {
      window.growToTheRequest();
    }
    if (window.gain() > 0 && window.cost <= room) {
      return window;
    }
    useless.add(seed);
    if (!byChunks) {
      useless.addAll(window.buffers);
    }
    return null;
  }

  private void learnFrom(Window first, Window best) {
    // A large, cold buffer goes once as much has been spilled for the second time in its place.
    if (first != best) {
      best.buffers.forEach(buffer -> first.buffers.get(0).sparedBytes += buffer.wasRestored ? buffer.length : 0);
    }
    // Otherwise every later search would start with these again.
    if (useless.size() > SEEDS_PER_QUEUE) {
      for (SpillableBuffer buffer : useless) {
        idle.unlist(buffer);
        idle.list(buffer);
      }
    }
  }

  private long wholeChunks(long start, long end) {
    return need.chunk == 0 ? 0 : Math.max(0, floor(end) - floor(start + need.chunk - 1));
  }

  private long floor(long address) {
    return address - address % need.chunk;
  }

  static long endOf(SpillableBuffer buffer) {
    return buffer.device.address + aligned(buffer.length);
  }

  private static long aligned(long size) {
    return size + ALIGNMENT - 1 & -ALIGNMENT;
  }
}
