package rmmrs.spark;

import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.spark.StageAccumulator;
import rmmrs.spill.TaskReport;

/** Checks the settings and collects the tasks' reports. It never loads the native library. */
final class DriverSide implements DriverPlugin {
  static final List<Consumer<TaskReport>> LISTENERS = new CopyOnWriteArrayList<>();
  private static final Logger LOG = LoggerFactory.getLogger(RmmPlugin.class);

  /** What an executor sends to ask for the serialized accumulators. */
  enum Request { ACCUMULATORS }

  private StageAccumulator[] accumulators;
  private volatile byte[] serialized;

  @Override
  public Map<String, String> init(SparkContext spark, PluginContext context) {
    // Here a typo stops the application once, where on the executors it would have them restarted again and again.
    LOG.info("{}", new PluginSettings(context.conf()));
    accumulators = TaskFigure.register(spark);
    serialized = SerializationUtils.serialize(accumulators);
    return Collections.emptyMap();
  }

  /** Takes a {@link Request}, the last words of an executor, or a task's report. */
  @Override
  public Object receive(Object message) {
    if (message == Request.ACCUMULATORS) {
      return serialized;
    } else if (message instanceof String) {
      LOG.error("{}", message);
      return true;
    }
    TaskReport report = (TaskReport) message;
    if (report.getLeakedBuffers() > 0) {
      LOG.warn("Leaks in {}", report);
    }
    for (Consumer<TaskReport> listener : LISTENERS) {
      try {
        listener.accept(report);
      } catch (RuntimeException e) {
        LOG.error("A task listener failed", e);
      }
    }
    return null;
  }
}
