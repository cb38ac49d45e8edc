package rmmrs.spark;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudaException;
import ai.rapids.cudf.CudaFatalException;
import com.codahale.metrics.Gauge;
import java.io.IOException;
import java.util.Arrays;
import java.util.Map;
import org.apache.spark.TaskContext;
import org.apache.spark.TaskFailedReason;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.util.TaskCompletionListener;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.spark.TaskNames;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.TaskReport;

/** Follows an executor's life and its tasks'. Spark calls the task methods on the task's own thread. */
final class ExecutorSide implements ExecutorPlugin {
  private static final Logger LOG = LoggerFactory.getLogger(RmmPlugin.class);
  /** None of Spark's own. */
  private static final int FATAL_ERROR_EXIT_CODE = 70;

  private final ThreadLocal<MemoryTask> running = new ThreadLocal<>();
  private PluginContext context;
  private PluginSettings settings;
  private ExecutorMemory memory;
  private byte[] accumulators;
  private boolean hasBean;
  private volatile boolean isDeviceLost;

  @Override
  public void init(PluginContext pluginContext, Map<String, String> fromDriver) {
    context = pluginContext;
    settings = new PluginSettings(context.conf());
    try {
      accumulators = (byte[]) context.ask(DriverSide.Request.ACCUMULATORS);
    } catch (Exception e) {
      throw new IllegalStateException("The driver did not answer " + RmmPlugin.class.getName(), e);
    }
    memory = new ExecutorMemory(settings, context);
    MemoryGauges.all()
        .forEach((name, gauge) -> context.metricRegistry().register(name, (Gauge<Long>) gauge::getAsLong));
    hasBean = MemoryGauges.registerBean();
  }

  @Override
  public void onTaskStart() {
    // Spark omits the call for a failure in some states, and reuses the thread.
    end(true);
    TaskContext spark = TaskContext.get();
    MemoryTask task = memory.store.openTask(TaskNames.ofTask(spark));
    // By default, Spark kills a task without interrupting it.
    task.cancelWhen(spark::isInterrupted);
    Thread self = Thread.currentThread();
    task.awaitsHelpersWhen(() -> ChildProcesses.areReadBy(self));
    running.set(task);
    // Spark has collected the metrics when it reports the end. Listeners run in reverse, so this one is the last.
    spark.addTaskCompletionListener((TaskCompletionListener) unused -> addToMetrics(task.getReport()));
  }

  @Override
  public void onTaskSucceeded() {
    end(false);
  }

  @Override
  public void onTaskFailed(TaskFailedReason reason) {
    String fatalError = fatalErrorAfter(reason);
    if (fatalError != null) {
      abandonDevice(fatalError);
    }
    end(true);
  }

  @Override
  public void shutdown() {
    if (hasBean) {
      MemoryGauges.unregisterBean();
    }
    if (memory != null && !isDeviceLost) {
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
      task.fail();
    } else {
      task.close();
    }
    TaskReport report = task.getReport();
    if (hasUsedMemory(report)) {
      publish(report);
    }
  }

  private static boolean hasUsedMemory(TaskReport report) {
    return report.getPeakBytes() + report.getSpills() + report.getSpilledToDiskBytes() + report.getRetries()
        + report.getSplits() + report.getWaitTime().toNanos() + report.getLeakedBuffers() > 0;
  }

  private void addToMetrics(TaskReport report) {
    try {
      if (hasUsedMemory(report)) {
        TaskFigure.addToTask(report, accumulators);
      }
    } catch (IOException | ClassNotFoundException e) {
      LOG.warn("Could not add the figures of {} to its metrics", report.getName(), e);
    }
  }

  /** The task may have met the error in another library, or hidden it, so the device is asked too. */
  private static String fatalErrorAfter(TaskFailedReason reason) {
    try {
      Cuda.memGetInfo();
    } catch (CudaFatalException e) {
      return e.toString();
    } catch (CudaException e) {
      LOG.warn("The device did not answer after a task had failed", e);
    }
    return Arrays.stream(reason.toErrorString().split("\n"))
        .filter(line -> line.contains(CudaFatalException.class.getName() + ":")).findFirst().orElse(null);
  }

  /** It exits on the task's thread, so that Spark cannot spend the task's further attempts on this executor. */
  private void abandonDevice(String error) {
    if (context.executorID().equals("driver")) {
      LOG.error("The GPU is unusable until this process ends, and in local mode nothing replaces it: {}", error);
      return;
    }
    isDeviceLost = true;
    String message =
        "Executor " + context.executorID() + " exits, because a fatal CUDA error has made its GPU unusable: " + error;
    LOG.error("{}", message);
    try {
      context.ask(message);
    } catch (Exception e) {
      LOG.warn("Could not tell the driver", e);
    }
    System.exit(FATAL_ERROR_EXIT_CODE);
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
