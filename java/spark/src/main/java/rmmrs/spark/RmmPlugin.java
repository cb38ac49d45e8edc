package rmmrs.spark;

import java.util.Objects;
import java.util.function.Consumer;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;
import rmmrs.spill.TaskReport;

/**
 * Gives each executor a pool on its GPU and a {@link rmmrs.spill.SpillStore}, and each task a
 * {@link rmmrs.spill.MemoryTask}. Name it in {@code spark.plugins}. The driver needs no GPU.
 */
public final class RmmPlugin implements SparkPlugin {
  /** For Spark. */
  public RmmPlugin() {}

  /**
   * On the driver, hears of every task that has used device memory, shortly after it ends. The listener runs on one of
   * Spark's messaging threads, and must not block.
   */
  public static void addTaskListener(Consumer<TaskReport> listener) {
    DriverSide.LISTENERS.add(Objects.requireNonNull(listener, "listener"));
  }

  /** Removes a listener. */
  public static void removeTaskListener(Consumer<TaskReport> listener) {
    DriverSide.LISTENERS.remove(listener);
  }

  @Override
  public DriverPlugin driverPlugin() {
    return new DriverSide();
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorSide();
  }
}
