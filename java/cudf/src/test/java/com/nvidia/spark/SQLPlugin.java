package com.nvidia.spark;

import ai.rapids.cudf.DefaultHostMemoryAllocator;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import java.util.Map;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.apache.spark.api.plugin.SparkPlugin;
import rmmrs.cudf.NoGpu;

/** Stands in for spark-rapids, which needs a GPU. It sets up host memory and {@link Rmm} in the same order. */
public final class SQLPlugin implements SparkPlugin {
  @Override
  public DriverPlugin driverPlugin() {
    return null;
  }

  @Override
  public ExecutorPlugin executorPlugin() {
    return new ExecutorPlugin() {
      @Override
      public void init(PluginContext context, Map<String, String> fromDriver) {
        NoGpu.prepare();
        long pinned = SparkEnv.get().conf().getSizeAsBytes("spark.rapids.memory.pinnedPool.size", "0");
        if (!PinnedMemoryPool.isInitialized() && pinned > 0) {
          PinnedMemoryPool.initialize(pinned, 0, true);
        }
        DefaultHostMemoryAllocator.set(new DefaultHostMemoryAllocator());
        Rmm.initialize(Integer.parseInt(context.conf().get("spark.test.mode")), null, 64L << 20);
      }

      @Override
      public void shutdown() {
        Rmm.shutdown();
        PinnedMemoryPool.shutdown();
      }
    };
  }
}
