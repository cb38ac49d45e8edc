package rmmrs.cudf;

import ai.rapids.cudf.RmmEventHandler;

/** An event handler without thresholds. */
abstract class FailureHandler implements RmmEventHandler {
  @Override
  public long[] getAllocThresholds() {
    return null;
  }

  @Override
  public long[] getDeallocThresholds() {
    return null;
  }

  @Override
  public void onAllocThreshold(long total) {}

  @Override
  public void onDeallocThreshold(long total) {}
}
