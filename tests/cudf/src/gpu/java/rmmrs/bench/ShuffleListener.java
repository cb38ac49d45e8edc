package rmmrs.bench;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkContext;
import org.apache.spark.scheduler.SparkListener;
import org.apache.spark.scheduler.SparkListenerStageSubmitted;

/** Notes the shuffles of one query. Left to the garbage collector, a few queries' shuffle files fill a disk. */
class ShuffleListener extends SparkListener {
  private final Set<Integer> shuffles = ConcurrentHashMap.newKeySet();

  @Override
  public void onStageSubmitted(SparkListenerStageSubmitted event) {
    if (event.stageInfo().shuffleDepId().isDefined()) {
      shuffles.add((Integer) event.stageInfo().shuffleDepId().get());
    }
  }

  /** Stops listening once it has heard everything, and deletes the files. */
  void finish(SparkContext context) throws TimeoutException {
    context.listenerBus().waitUntilEmpty();
    context.removeSparkListener(this);
    shuffles.forEach(shuffle -> context.cleaner().get().doCleanupShuffle(shuffle, true));
  }
}
