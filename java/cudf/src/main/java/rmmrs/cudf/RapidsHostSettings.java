package rmmrs.cudf;

import java.util.function.Function;
import org.apache.spark.SparkConf;
import org.apache.spark.network.util.JavaUtils;
import rmmrs.internal.Values;

/** What the memory settings of Spark and spark-rapids mean for the pinned pool. */
final class RapidsHostSettings {
  static final String ENABLED = "spark.rmm.pinned.enabled";
  private static final String PINNED_SIZE = "spark.rapids.memory.pinnedPool.size";
  private static final String HOST = "spark.rapids.memory.host.";
  private static final long MIB = 1 << 20;
  private static final long DEFAULT_SPILL_STORAGE = 1024 * MIB;

  final HostPlan plan = new HostPlan();
  private final SparkConf conf;

  RapidsHostSettings(SparkConf conf, boolean hasSqlPlugin) {
    this.conf = conf;
    plan.isEnabled &= flag(ENABLED, true);
    plan.isForRapids = hasSqlPlugin;
    if (hasSqlPlugin) {
      boolean hasSize = conf.contains(PINNED_SIZE);
      plan.hasOffHeapLimit = flag(HOST + "offHeapLimit.enabled", false);
      // spark-rapids takes a pinned pool out of its limit only if that pool is in its own settings.
      plan.addsPool = !hasSize && !plan.hasOffHeapLimit;
      plan.servesReaders = !hasSize && flag("spark.rapids.memory.pinnedPool.setCuioDefault", true);
      long spill = bytes(HOST + "spillStorageSize", -1);
      long limit = plan.hasOffHeapLimit ? bytes(HOST + "offHeapLimit.size", 0) : 0;
      plan.spillBytes = Math.max(spill < 0 ? DEFAULT_SPILL_STORAGE : spill, limit);
    }
    long offHeap = flag("spark.memory.offHeap.enabled", false) ? bytes("spark.memory.offHeap.size", 0) : 0;
    plan.reservedBytes += offHeap + mebibytes("spark.executor.pyspark.memory", 0);
    if (conf.get("spark.master", "").startsWith("yarn")) {
      plan.containerBytes = plan.reservedBytes + overhead();
    }
  }

  private long overhead() {
    double factor = read("spark.executor.memoryOverheadFactor", 0.1, Double::valueOf);
    long derived = (long) (factor * mebibytes("spark.executor.memory", 1024 * MIB));
    long least = mebibytes("spark.executor.minMemoryOverhead", 384 * MIB);
    return mebibytes("spark.executor.memoryOverhead", Math.max(derived, least));
  }

  private boolean flag(String name, boolean unset) {
    return read(name, unset, Values::flag);
  }

  private long bytes(String name, long unset) {
    return read(name, unset, text -> text.startsWith("-") ? -1 : JavaUtils.byteStringAsBytes(text));
  }

  private long mebibytes(String name, long unset) {
    return read(name, unset, text -> JavaUtils.byteStringAsMb(text) * MIB);
  }

  private <T> T read(String name, T unset, Function<String, T> parse) {
    String text = conf.get(name, "").trim();
    return text.isEmpty() ? unset : Values.read(name, text, parse);
  }
}
