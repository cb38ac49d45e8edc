package ai.rapids.cudf;

import rmmrs.figures.PoolFigures;

/** A pool at one moment. */
public final class RmmPoolSnapshot extends PoolFigures {
  RmmPoolSnapshot(long[] values) {
    super(values);
  }
}
