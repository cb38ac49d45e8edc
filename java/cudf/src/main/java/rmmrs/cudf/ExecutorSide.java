package rmmrs.cudf;

import com.codahale.metrics.Gauge;
import java.util.Collections;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import org.apache.spark.TaskContext;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.LoggerFactory;
import rmmrs.internal.GaugeBean;

/** Installs the pool before spark-rapids starts, and publishes its figures. */
final class ExecutorSide implements ExecutorPlugin {
  private static final String OVERFLOW_ADVICE = "To avoid that, lower spark.rapids.sql.concurrentGpuTasks, "
      + "spark.rapids.sql.batchSizeBytes or spark.sql.files.maxPartitionBytes, or raise spark.sql.shuffle.partitions. "
      + "To fail instead, set " + RapidsSettings.OVERFLOW + "=false";

  private final AtomicBoolean poolIsDue = new AtomicBoolean();
  private boolean ownsBean;

  @Override
  public void init(PluginContext context, Map<String, String> fromDriver) {
    RapidsSettings settings = new RapidsSettings(context.conf());
    CudfPool.install();
    Seam.contiguousBecause = settings.contiguousBecause;
    Seam.decayMillis = settings.decayMillis;
    Seam.mapsLater = settings.hasSqlPlugin;
    Seam.overflowBytes = settings.overflowBytes;
    if (settings.hasSqlPlugin && settings.overflowBytes != 0) {
      Seam.overflowAdvice = OVERFLOW_ADVICE;
      RapidsRetries.follow();
    }
    PinnedSeam.follow(settings.host.plan);
    poolIsDue.set(settings.hasSqlPlugin);
    Map<String, LongSupplier> gauges = CudfPool.getGauges();
    gauges.forEach((name, gauge) -> context.metricRegistry().register(name, (Gauge<Long>) gauge::getAsLong));
    ownsBean = GaugeBean.register(gauges, Collections.emptyList());
  }

  /** The first call that Spark makes once spark-rapids has started. A pool of ours has logged its own line by now. */
  @Override
  public void onTaskStart() {
    if (OverflowHandler.retries != null) {
      LastRefusal.follow(TaskContext.get());
    }
    if (poolIsDue.getAndSet(false) && CudfPool.getSnapshot() == null) {
      LoggerFactory.getLogger(CudfPool.class).warn("cuDF has NVIDIA's allocator and no rmm-rs pool, because "
          + "spark-rapids is set to use no GPU, no pool, managed memory or fabric memory");
    }
  }

  @Override
  public void shutdown() {
    if (ownsBean) {
      GaugeBean.unregister();
    }
  }
}
