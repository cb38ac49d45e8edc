package rmmrs.spark;

import com.codahale.metrics.Gauge;
import java.io.IOException;
import java.util.Map;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.TaskReport;

/** Follows an executor's life and its tasks'. Spark calls the task methods on the task's own thread. */
final class ExecutorSide implements ExecutorPlugin {
  private static final Logger LOG = LoggerFactory.getLogger(RmmPlugin.class);

  private final ThreadLocal<MemoryTask> running = new ThreadLocal<>();
  private PluginContext context;
  private PluginSettings settings;
  private ExecutorMemory memory;

  @Override
  public void init(PluginContext pluginContext, Map<String, String> fromDriver) {
    context = pluginContext;
    settings = new PluginSettings(context.conf());
    memory = new ExecutorMemory(settings, context);
    MemoryGauges.all()
        .forEach((name, gauge) -> context.metricRegistry().register(name, (Gauge<Long>) gauge::getAsLong));
  }

  @Override
  public void onTaskStart() {
    // Spark omits the call for a failure in some states, and reuses the thread.
    end(true);
    TaskContext spark = TaskContext.get();
    MemoryTask task = memory.store.openTask("task " + spark.partitionId() + "." + spark.attemptNumber() + " in stage "
        + spark.stageId() + "." + spark.stageAttemptNumber() + " (TID " + spark.taskAttemptId() + ")");
    // By default, Spark kills a task without interrupting it.
    task.cancelWhen(spark::isInterrupted);
    running.set(task);
  }

  @Override
  public void onTaskSucceeded() {
    end(false);
  }

  @Override
  public void onTaskFailed(TaskFailedReason reason) {
    end(true);
  }

  @Override
  public void shutdown() {
    if (memory != null) {
      memory.close();
    }
  }

  private void end(boolean failed) {
    MemoryTask task = running.get();
    if (task == null) {
      return;
    }
    running.remove();
    if (failed && settings.reclaimFailedTasks) {
      task.abort();
    } else {
      task.close();
    }
    TaskReport report = task.getReport();
    if (report.getPeakBytes() + report.getSpills() + report.getRetries() + report.getLeakedBuffers() > 0) {
      publish(report);
    }
  }

  private void publish(TaskReport report) {
    if (report.getLeakedBuffers() > 0) {
      LOG.warn("Leaks in {}", report);
    } else {
      LOG.info("{}", report);
    }
    try {
      context.send(report);
    } catch (IOException e) {
      LOG.warn("Could not tell the driver about {}", report.getName(), e);
    }
  }
}
