package rmmrs.figures;

import java.util.StringJoiner;
import rmmrs.internal.Figures;

/** A pool at one moment. Sizes are as the pool consumes them, in multiples of 256; counts are since its start. */
public abstract class PoolFigures {
  private final long[] values;

  /** For the library. */
  protected PoolFigures(long[] values) {
    this.values = values;
  }

  /** Returns the size that the pool may grow to. */
  public long getMaximumBytes() {
    return get("poolMaximumBytes");
  }

  /** Returns the bytes that the pool holds now: live plus free. */
  public long getMappedBytes() {
    return get("poolMappedBytes");
  }

  /** Returns the bytes in live blocks, those of native code included. */
  public long getLiveBytes() {
    return get("poolLiveBytes");
  }

  /** Returns the bytes that the pool holds for later allocations. */
  public long getFreeBytes() {
    return get("poolFreeBytes");
  }

  /** Returns the part of the free bytes that other libraries in the process can have at once. */
  public long getParkedBytes() {
    return get("poolParkedBytes");
  }

  /** Returns the longest contiguous free range; a pool that remaps can serve larger requests too. */
  public long getLargestFreeBlock() {
    return get("poolLargestFreeBytes");
  }

  /** Returns the unit of remapping, or 0 if the pool does not remap. */
  public long getChunkBytes() {
    return get("poolChunkBytes");
  }

  /** Returns how many pairs of a thread and a stream keep free memory of their own. */
  public long getLanes() {
    return get("poolLanes");
  }

  /** Returns how often a lane fetched shared memory. */
  public long getRefills() {
    return get("poolRefills");
  }

  /** Returns how often the pool took memory from its source, the first time included. */
  public long getGrowths() {
    return get("poolGrowths");
  }

  /** Returns how often a stream was ordered behind other streams' work to reuse their memory. */
  public long getCrossStreamWaits() {
    return get("poolCrossStreamWaits");
  }

  /** Returns how often all lanes were emptied. */
  public long getDrains() {
    return get("poolDrains");
  }

  /** Returns how many allocations needed free chunks moved. */
  public long getRemaps() {
    return get("poolRemaps");
  }

  /** Returns the size of all chunks moved. */
  public long getRemappedBytes() {
    return get("poolRemappedBytes");
  }

  /** Returns the time that moving them took. */
  public long getRemapNanos() {
    return get("poolRemapNanos");
  }

  @Override
  public String toString() {
    StringJoiner text = new StringJoiner(", ", getClass().getSimpleName() + "{", "}");
    Figures.NAMES.subList(0, values.length).forEach(name -> text.add(name + "=" + get(name)));
    return text.toString();
  }

  private long get(String name) {
    return values[Figures.NAMES.indexOf(name)];
  }
}
