package ai.rapids.cudf;

import java.util.StringJoiner;

/** A pool at one moment. Sizes are as the pool consumes them, in multiples of 256; counts are since its start. */
public final class RmmPoolSnapshot {
  private static final String[] NAMES = {
    "maximumBytes", "mappedBytes", "liveBytes", "freeBytes", "largestFreeBlock", "chunkBytes", "lanes", "refills",
    "growths", "crossStreamWaits", "drains", "remaps", "remappedBytes", "remapNanos",
  };

  private final long[] figures;

  RmmPoolSnapshot(long[] figures) {
    this.figures = figures;
  }

  /** Returns the size that the pool may grow to. */
  public long getMaximumBytes() {
    return figures[0];
  }

  /** Returns the bytes that the pool holds now: live plus free. */
  public long getMappedBytes() {
    return figures[1];
  }

  /** Returns the bytes in open buffers. */
  public long getLiveBytes() {
    return figures[2];
  }

  /** Returns the bytes that the pool holds for later allocations. */
  public long getFreeBytes() {
    return figures[3];
  }

  /** Returns the longest contiguous free range; a pool that remaps can serve larger requests too. */
  public long getLargestFreeBlock() {
    return figures[4];
  }

  /** Returns the unit of remapping, or 0 if the pool does not remap. */
  public long getChunkBytes() {
    return figures[5];
  }

  /** Returns how many pairs of a thread and a stream keep free memory of their own. */
  public long getLanes() {
    return figures[6];
  }

  /** Returns how often a lane fetched shared memory. */
  public long getRefills() {
    return figures[7];
  }

  /** Returns how often the pool took memory from its source, the first time included. */
  public long getGrowths() {
    return figures[8];
  }

  /** Returns how often a stream was ordered behind other streams' work to reuse their memory. */
  public long getCrossStreamWaits() {
    return figures[9];
  }

  /** Returns how often all lanes were emptied. */
  public long getDrains() {
    return figures[10];
  }

  /** Returns how many allocations needed free chunks moved. */
  public long getRemaps() {
    return figures[11];
  }

  /** Returns the size of all chunks moved. */
  public long getRemappedBytes() {
    return figures[12];
  }

  /** Returns the time that moving them took. */
  public long getRemapNanos() {
    return figures[13];
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner(", ", "RmmPoolSnapshot{", "}");
    for (int i = 0; i < NAMES.length; i++) {
      text.add(NAMES[i] + "=" + figures[i]);
    }
    return text.toString();
  }
}
