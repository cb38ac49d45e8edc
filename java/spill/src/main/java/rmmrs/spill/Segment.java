package rmmrs.spill;

import java.nio.file.Path;
import java.util.BitSet;

/**
 * A file that buffers share, and which of its blocks they use. That is a bitmap, so that freeing needs no heap. The
 * lock of {@link DiskSpace} guards all but the file.
 */
final class Segment {
  final UnlinkedFile file;
  final boolean isForLargeBuffers;
  /** From this length on, another segment is grown if possible. */
  final long fullLength;
  /** In blocks. The file is no longer, unless it is being trimmed. */
  int length;
  /** Extents that are being written. */
  int writes;
  /** Trimming has failed, and nothing has been freed since. */
  boolean isStuck;

  private final BitSet used = new BitSet();
  /** Bounds that save searching: no hole starts lower, and none is longer. */
  private int lowestHole;
  private int longestHole;

  Segment(Path directory, boolean isForLargeBuffers, long fullLength) {
    file = new UnlinkedFile(directory);
    this.isForLargeBuffers = isForLargeBuffers;
    this.fullLength = fullLength;
  }

  /** Returns the block after the last that is in use. */
  int end() {
    return used.length();
  }

  /** Returns the start of the first hole of that many blocks, or -1. There must be none below {@code from}. */
  int findHole(int from, int blocks) {
    if (blocks > longestHole) {
      return -1;
    }
    lowestHole = used.nextClearBit(lowestHole);
    for (int start = used.nextClearBit(Math.max(from, lowestHole)); start < length; ) {
      int end = endOfHole(start);
      if (end - start >= blocks) {
        return start;
      }
      start = used.nextClearBit(end);
    }
    longestHole = blocks - 1;
    return -1;
  }

  int endOfHole(int start) {
    int next = used.nextSetBit(start);
    return next < 0 ? length : next;
  }

  /** Grows if need be. If this throws, nothing has changed. */
  void take(Extent extent) {
    used.set(extent.start, extent.start + extent.blocks);
    length = Math.max(length, end());
  }

  void free(Extent extent) {
    used.clear(extent.start, extent.start + extent.blocks);
    noteHoleAt(extent.start);
    isStuck = false;
  }

  /** Takes back the blocks that could not be trimmed. */
  void undoTrim(int blocks) {
    length += blocks;
    noteHoleAt(length - 1);
    isStuck = true;
  }

  /** An empty one can be closed even if it cannot be truncated. */
  boolean canBeTrimmed() {
    return end() < length && (!isStuck || used.isEmpty());
  }

  private void noteHoleAt(int block) {
    int start = used.previousSetBit(block) + 1;
    lowestHole = Math.min(lowestHole, start);
    longestHole = Math.max(longestHole, endOfHole(block) - start);
  }
}
