package rmmrs.spark;

import java.util.Arrays;
import org.apache.spark.sql.api.java.UDF1;
import rmmrs.examples.HistogramJob;

/** A SQL function whose every call keeps twice the pool in device buffers. */
public final class DeviceFunction implements UDF1<Long, Long> {
  private static final long serialVersionUID = 1L;

  /** The same without device buffers. */
  public static final class OnHeap implements UDF1<Long, Long> {
    private static final long serialVersionUID = 1L;

    @Override
    public Long call(Long seed) {
      return (long) Arrays.hashCode(HistogramJob.countOnHeap(seed.intValue(), 2 * Scenarios.POOL));
    }
  }

  @Override
  public Long call(Long seed) throws InterruptedException {
    Operations.requireAFeederToBeAwaited();
    return (long) Arrays.hashCode(HistogramJob.countOnDevice(seed.intValue(), 2 * Scenarios.POOL));
  }
}
