package rmmrs.cudf;

import rmmrs.figures.PoolFigures;

/** The pool under cuDF at one moment. */
public final class PoolSnapshot extends PoolFigures {
  PoolSnapshot(long[] values) {
    super(values);
  }
}
