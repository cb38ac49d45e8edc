package rmmrs.spark;

import java.util.Arrays;
import org.apache.spark.TaskContext;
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
    requireAFeederToBeAwaited();
    return (long) Arrays.hashCode(HistogramJob.countOnDevice(seed.intValue(), 2 * Scenarios.POOL));
  }

  /** On a thread that feeds a process, this returns once the plugin sees the task's own thread wait for that. */
  static void requireAFeederToBeAwaited() throws InterruptedException {
    String suffix = "(TID " + TaskContext.get().taskAttemptId() + ")";
    Thread own = Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().startsWith("Executor task") && thread.getName().endsWith(suffix))
        .findFirst().orElseThrow();
    if (own != Thread.currentThread()) {
      Scenarios.await(() -> ChildProcesses.areReadBy(own));
    } else if (ChildProcesses.areReadBy(own)) {
      throw new AssertionError("A task's thread that runs a function is taken to wait");
    }
  }
}
