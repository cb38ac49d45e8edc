package rmmrs.cudf;

/** What the memory settings of Spark and spark-rapids mean for the pinned pool. */
final class RapidsHostSettings {
  static final String ENABLED = "spark.rmm.pinned.enabled";
  private static final long MIB = 1 << 20;
  private static final long DEFAULT_SPILL_STORAGE = 1024 * MIB;

  final HostPlan plan = new HostPlan();
  private final SparkValues values;

  RapidsHostSettings(SparkValues values, boolean hasSqlPlugin) {
    this.values = values;
    plan.isEnabled &= values.flag(ENABLED, true);
    plan.isForRapids = hasSqlPlugin;
    if (hasSqlPlugin) {
      boolean hasSize = !values.text(values.ofRapids("memory.pinnedPool.size")).isEmpty();
      plan.hasOffHeapLimit = values.flag(values.ofRapids("memory.host.offHeapLimit.enabled"), false);
      // spark-rapids takes a pinned pool out of its limit only if that pool is in its own settings.
      plan.addsPool = !hasSize && !plan.hasOffHeapLimit;
      plan.servesReaders = !hasSize && values.flag(values.ofRapids("memory.pinnedPool.setCuioDefault"), true);
      long spill = values.bytes(values.ofRapids("memory.host.spillStorageSize"), -1);
      long limit = plan.hasOffHeapLimit ? values.bytes(values.ofRapids("memory.host.offHeapLimit.size"), 0) : 0;
      plan.spillBytes = Math.max(spill < 0 ? DEFAULT_SPILL_STORAGE : spill, limit);
    }
    boolean hasOffHeap = values.flag("spark.memory.offHeap.enabled", false);
    long offHeap = hasOffHeap ? values.bytes("spark.memory.offHeap.size", 0) : 0;
    plan.reservedBytes += offHeap + values.mebibytes("spark.executor.pyspark.memory", 0);
    if (values.text("spark.master").startsWith("yarn")) {
      plan.containerBytes = plan.reservedBytes + overhead();
    }
  }

  private long overhead() {
    double factor = values.read("spark.executor.memoryOverheadFactor", 0.1, Double::valueOf);
    long derived = (long) (factor * values.mebibytes("spark.executor.memory", 1024 * MIB));
    long least = values.mebibytes("spark.executor.minMemoryOverhead", 384 * MIB);
    return values.mebibytes("spark.executor.memoryOverhead", Math.max(derived, least));
  }
}
