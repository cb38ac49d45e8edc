package rmmrs.spill;

/** Neighbouring blocks of a segment that hold a part of one buffer. */
final class Extent {
  final Segment segment;
  /** The first block in the segment. */
  final int start;
  final int blocks;
  /** How many of the buffer's blocks come before these. */
  final int offset;

  Extent(Segment segment, int start, int blocks, int offset) {
    this.segment = segment;
    this.start = start;
    this.blocks = blocks;
    this.offset = offset;
  }
}
