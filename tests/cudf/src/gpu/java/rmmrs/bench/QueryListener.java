package rmmrs.bench;

import java.util.Set;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.spark.scheduler.AccumulableInfo;
import org.apache.spark.scheduler.SparkListenerTaskEnd;
import scala.collection.JavaConverters;

/** Collects what the tasks of one query spilled and retried. */
final class QueryListener extends ShuffleListener {
  private static final Set<String> RETRY_COUNTERS = Set.of("gpuRetryCount", "gpuSplitAndRetryCount");

  final AtomicLong spilledBytes = new AtomicLong();
  final AtomicLong retries = new AtomicLong();

  @Override
  public void onTaskEnd(SparkListenerTaskEnd event) {
    if (event.taskMetrics() != null) {
      spilledBytes.addAndGet(event.taskMetrics().memoryBytesSpilled());
    }
    for (AccumulableInfo counter : JavaConverters.seqAsJavaList(event.taskInfo().accumulables())) {
      if (counter.name().isDefined() && RETRY_COUNTERS.contains(counter.name().get()) && counter.update().isDefined()) {
        retries.addAndGet(Long.parseLong(counter.update().get().toString()));
      }
    }
  }
}
