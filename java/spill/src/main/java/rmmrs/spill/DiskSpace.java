package rmmrs.spill;

import ai.rapids.cudf.RmmByteSize;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.function.Predicate;

/**
 * Hands out the blocks of the segments, whose lengths together stay within the limit. A buffer may be scattered over
 * any holes, so all of the limit can be used without moving data. No I/O happens under this lock.
 */
final class DiskSpace {
  /** In bytes. It is the usual block of a file system, so that the files take what they are charged. */
  static final int BLOCK = 4 << 10;
  /** With this many, a segment is added only where there is none to grow. */
  static final int ENOUGH_SEGMENTS = 128;
  /** A buffer of this many blocks is large. Below the limit, buffers are not scattered over shorter holes. */
  private static final int LARGE = (1 << 20) / BLOCK;
  private static final int LEAST_FULL_LENGTH = (64 << 20) / BLOCK;
  /** Blocks cannot be used while they are being trimmed, so that is done in steps. */
  private static final int TRIM_STEP = (32 << 20) / BLOCK;
  private static final long TRIM_POLL = TimeUnit.MICROSECONDS.toNanos(200);
  private static final long LONGEST_WAIT_FOR_TRIMMING = TimeUnit.SECONDS.toNanos(1);

  final long limitBytes;
  private final long limit;
  private final List<Segment> segments = new ArrayList<>();
  /** Blocks that buffers have. */
  private long used;
  /** Blocks that the files may have: those that are used, holes, and those being trimmed. */
  private long taken;
  private Segment trimmed;
  private int trimmedBlocks;
  private boolean isClosed;

  DiskSpace(long limitBytes) {
    this.limitBytes = limitBytes;
    limit = limitBytes / BLOCK;
  }

  /**
   * Returns a buffer's extents in order, which are in the directory unless only holes elsewhere are left. Call
   * {@link #endWrite} when they have been written, or could not be.
   *
   * @param holesFirst whether to use every hole before any file grows
   */
  List<Extent> reserve(long bytes, Path directory, boolean holesFirst) {
    Request request = new Request(bytes, directory);
    while (!tryReserve(request, holesFirst)) {
      Deadline.sleep(TRIM_POLL);
    }
    return request.extents;
  }

  /** In bytes. */
  synchronized long room() {
    return (limit - used) * BLOCK;
  }

  synchronized void endWrite(List<Extent> extents) {
    for (int i = 0; i < extents.size(); i++) {
      extents.get(i).segment.writes--;
    }
  }

  /** Empties the list, so that a second call frees nobody else's blocks. It needs no heap. */
  synchronized void free(List<Extent> extents) {
    while (!extents.isEmpty()) {
      Extent extent = extents.remove(extents.size() - 1);
      extent.segment.free(extent);
      used -= extent.blocks;
      if (extent.segment.canBeTrimmed()) {
        notifyAll();
      }
    }
  }

  /** Waits for a segment with a free end, and shortens it. Returns null once this is closed. */
  synchronized Segment beginTrim() throws InterruptedException {
    while (!isClosed && (trimmed = nextToTrim()) == null) {
      wait();
    }
    if (isClosed) {
      return null;
    }
    trimmedBlocks = Math.min(trimmed.length - trimmed.end(), trimmed.isStuck ? Integer.MAX_VALUE : TRIM_STEP);
    trimmed.length -= trimmedBlocks;
    return trimmed;
  }

  /** Only now may other files grow by as much. */
  synchronized void endTrim(boolean hasSucceeded) {
    if (!hasSucceeded) {
      trimmed.undoTrim(trimmedBlocks);
    } else {
      taken -= trimmedBlocks;
      if (trimmed.length == 0 && !isClosed) {
        segments.remove(trimmed);
      }
    }
    trimmed = null;
    trimmedBlocks = 0;
  }

  /** Gives the file system a short while to get back what has been freed. */
  void awaitTrimming() {
    for (Deadline deadline = new Deadline(LONGEST_WAIT_FOR_TRIMMING); isTrimming() && !deadline.hasPassed(); ) {
      Deadline.sleep(TRIM_POLL);
    }
  }

  synchronized boolean isTrimming() {
    return !isClosed && (trimmed != null || nextToTrim() != null);
  }

  synchronized boolean isClosed() {
    return isClosed;
  }

  void close() {
    synchronized (this) {
      isClosed = true;
      notifyAll();
    }
    // The list no longer changes.
    for (int i = 0; i < segments.size(); i++) {
      segments.get(i).file.close();
    }
  }

  private Segment nextToTrim() {
    for (int i = 0; i < segments.size(); i++) {
      if (segments.get(i).canBeTrimmed()) {
        return segments.get(i);
      }
    }
    return null;
  }

  /** Returns false if the request needs the very blocks that are being trimmed. */
  private synchronized boolean tryReserve(Request request, boolean holesFirst) {
    if (isClosed) {
      throw new SpillException("Could not spill " + request.bytes + " bytes: the spill store is closed", null);
    } else if (request.blocks > limit - used) {
      throw new SpillException("Could not spill " + request.bytes + " bytes: the disk limit is "
          + RmmByteSize.format(limitBytes) + ", of which " + RmmByteSize.format(used * BLOCK)
          + " are used. Set it with SpillOptions.withDiskLimit, or on Spark with spark.rmm.spill.diskLimit", null);
    } else if (request.blocks > limit - used - trimmedBlocks) {
      return false;
    }
    try {
      place(request, holesFirst);
    } catch (RuntimeException | Error e) {
      free(request.extents);
      throw e;
    }
    for (int i = 0; i < request.extents.size(); i++) {
      request.extents.get(i).segment.writes++;
    }
    return true;
  }

  private void place(Request request, boolean holesFirst) {
    if (!holesFirst) {
      fillHoles(request, Math.min(LARGE, request.missing),
          segment -> request.belongsIn(segment) && !request.wouldQueueAt(segment));
      grow(request);
    }
    fillLongestHoles(request, segment -> segment.file.directory.equals(request.directory));
    fillLongestHoles(request, segment -> true);
    grow(request);
  }

  private void fillLongestHoles(Request request, Predicate<Segment> suits) {
    for (int shortest = request.missing; request.missing > 0 && shortest > 0; shortest /= 2) {
      fillHoles(request, shortest, suits);
    }
  }

  /** Takes old segments and low blocks first, so that the others drain. */
  private void fillHoles(Request request, int shortest, Predicate<Segment> suits) {
    for (int i = 0; i < segments.size() && request.missing > 0; i++) {
      Segment segment = segments.get(i);
      if (suits.test(segment)) {
        for (int start = 0; request.missing > 0 && (start = segment.findHole(start, shortest)) >= 0; ) {
          take(request, segment, start, segment.endOfHole(start) - start);
        }
      }
    }
  }

  private void grow(Request request) {
    if (request.missing > 0 && taken < limit) {
      Segment segment = segmentToGrow(request);
      take(request, segment, segment.end(), segment.length - segment.end() + limit - taken);
    }
  }

  /** Segments fill one after another, since buffers of one age tend to go together. Later ones are longer. */
  private Segment segmentToGrow(Request request) {
    List<Segment> full = new ArrayList<>();
    for (Segment segment : segments) {
      if (request.belongsIn(segment) && segment != trimmed && request.missing < Integer.MAX_VALUE - segment.length) {
        if (segment.end() < segment.fullLength && !request.wouldQueueAt(segment)) {
          return segment;
        }
        full.add(segment);
      }
    }
    if (segments.size() >= ENOUGH_SEGMENTS && !full.isEmpty()) {
      return full.stream().min(Comparator.comparing(request::wouldQueueAt).thenComparingInt(Segment::end)).get();
    }
    Segment added = new Segment(request.directory, request.isLarge(), Math.max(LEAST_FULL_LENGTH, used / 10));
    segments.add(added);
    return added;
  }

  private void take(Request request, Segment segment, int start, long room) {
    Extent extent = new Extent(segment, start, (int) Math.min(room, request.missing), request.blocks - request.missing);
    // A full heap must not strike between taking the blocks and listing them.
    request.extents.ensureCapacity(request.extents.size() + 1);
    int before = segment.length;
    segment.take(extent);
    request.extents.add(extent);
    request.missing -= extent.blocks;
    used += extent.blocks;
    taken += segment.length - before;
  }

  private static final class Request {
    final long bytes;
    final int blocks;
    final Path directory;
    final ArrayList<Extent> extents = new ArrayList<>(1);
    int missing;

    Request(long bytes, Path directory) {
      this.bytes = bytes;
      this.directory = directory;
      blocks = Math.toIntExact((bytes + BLOCK - 1) / BLOCK);
      missing = blocks;
    }

    boolean isLarge() {
      return blocks >= LARGE;
    }

    /** Kept apart, a small buffer neither waits for a large write nor keeps a large file from shrinking. */
    boolean belongsIn(Segment segment) {
      return segment.isForLargeBuffers == isLarge() && segment.file.directory.equals(directory);
    }

    /** The kernel lets one thread at a time write to a file. */
    boolean wouldQueueAt(Segment segment) {
      return isLarge() && segment.writes > 0;
    }
  }
}
