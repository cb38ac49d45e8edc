package rmmrs.cudf;

import com.codahale.metrics.Gauge;
import java.io.IOException;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.LongSupplier;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.GaugeBean;

/** Installs rmm-rs before spark-rapids starts, if this executor is to have it and can, and publishes its figures. */
final class ExecutorSide implements ExecutorPlugin {
  private static final Logger LOG = LoggerFactory.getLogger(CudfPool.class);

  private final AtomicBoolean poolIsDue = new AtomicBoolean();
  /** Spark has taken a task's context from its thread when it reports the task's end. */
  private final ThreadLocal<TaskContext> running = new ThreadLocal<>();
  /** Null if there is nothing to follow. */
  private TaskDiagnosis diagnosis;
  private boolean ownsBean;

  @Override
  public void init(PluginContext context, Map<String, String> fromDriver) {
    RollOut rollOut = new RollOut(context.conf());
    boolean isChosen = rollOut.includes(context.executorID());
    boolean isActive = isChosen && install(context, rollOut.isStrict);
    Map<String, LongSupplier> gauges = new LinkedHashMap<>();
    gauges.put("active", () -> isActive ? 1 : 0);
    gauges.put("unsupported", () -> isChosen && !isActive ? 1 : 0);
    if (isActive) {
      gauges.putAll(CudfPool.getGauges());
    } else {
      CudfPool.standAside();
    }
    if (!isChosen) {
      LOG.info("Executor {} keeps NVIDIA's allocators, as {} says", context.executorID(),
          rollOut.isEnabled ? RollOut.CANARY : RollOut.ENABLED);
    }
    gauges.forEach((name, gauge) -> context.metricRegistry().register(name, (Gauge<Long>) gauge::getAsLong));
    ownsBean = GaugeBean.register(gauges, diagnosis == null ? Collections.emptyList() : diagnosis.operations());
  }

  /** The first call that Spark makes once spark-rapids has started. A pool of ours has logged its own line by now. */
  @Override
  public void onTaskStart() {
    if (diagnosis != null) {
      endTask();
      running.set(TaskContext.get());
      diagnosis.follow(TaskContext.get());
    }
    if (poolIsDue.getAndSet(false) && CudfPool.getSnapshot() == null) {
      LOG.warn("cuDF has NVIDIA's allocator and no rmm-rs pool, because "
          + "spark-rapids is set to use no GPU, no pool, managed memory or fabric memory");
    }
  }

  @Override
  public void onTaskSucceeded() {
    endTask();
  }

  @Override
  public void onTaskFailed(TaskFailedReason reason) {
    endTask();
  }

  @Override
  public void shutdown() {
    if (diagnosis != null) {
      diagnosis.stop();
    }
    if (ownsBean) {
      GaugeBean.unregister();
    }
  }

  /** Spark omits the call for a failure in some states, and reuses the thread. */
  private void endTask() {
    if (running.get() != null) {
      diagnosis.forget(running.get());
      running.remove();
    }
  }

  /** Returns false if cuDF cannot be used, and is unchanged. */
  private boolean install(PluginContext context, boolean isStrict) {
    RapidsSettings settings = new RapidsSettings(context.conf());
    CudfRelease.requireNoClash();
    try {
      CudfPool.install();
    } catch (IllegalStateException e) {
      if (isStrict) {
        throw e;
      }
      warn(context, "rmm-rs is off, and the job runs on NVIDIA's allocators. " + e.getMessage()
          + ". To make this an error, set " + RollOut.STRICT + "=true");
      return false;
    }
    Seam.plan = settings.device;
    if (settings.hasSqlPlugin && settings.device.overflowBytes != 0) {
      RapidsRetries.follow();
    }
    PinnedSeam.follow(settings.host);
    poolIsDue.set(settings.hasSqlPlugin && settings.device.isEnabled);
    byte[] accumulators = register(context);
    if (settings.explainsFailures || settings.showsStagePeaks) {
      diagnosis = new TaskDiagnosis(settings, context.executorID(), accumulators);
    }
    return true;
  }

  /** In local mode, the driver's log is this one. */
  private static void warn(PluginContext context, String warning) {
    LOG.warn("{}", warning);
    try {
      if (!context.executorID().equals("driver")) {
        context.send(new String[] {DriverSide.WARNING, warning});
      }
    } catch (IOException e) {
      LOG.debug("The driver could not be told", e);
    }
  }

  /** Returns the serialized accumulators, or null. */
  private static byte[] register(PluginContext context) {
    try {
      return (byte[]) context.ask(new String[] {DriverSide.ACTIVE, context.executorID()});
    } catch (Exception e) {
      LOG.warn("The driver did not answer, so this executor reports no peaks of its stages", e);
      return null;
    }
  }
}
