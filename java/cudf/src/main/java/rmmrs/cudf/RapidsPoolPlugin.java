package rmmrs.cudf;

import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;

/**
 * Puts the rmm-rs pool under spark-rapids on each executor. The driver needs no GPU.
 *
 * <pre>spark.plugins=rmmrs.cudf.RapidsPoolPlugin,com.nvidia.spark.SQLPlugin</pre>
 */
public final class RapidsPoolPlugin implements SparkPlugin {
  /** For Spark. */
  public RapidsPoolPlugin() {}

  @Override
  public DriverPlugin driverPlugin() {
    return new DriverSide();
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorSide();
  }
}
