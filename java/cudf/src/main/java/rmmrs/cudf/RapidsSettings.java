package rmmrs.cudf;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.apache.spark.SparkConf;
import rmmrs.internal.Settings;
import rmmrs.internal.Values;
import scala.Tuple2;

/** What Spark's settings mean for the pool. A wrong one is an {@link IllegalArgumentException} that names it. */
final class RapidsSettings {
  static final String SQL_PLUGIN = "com.nvidia.spark.SQLPlugin";
  private static final String REMAP = "spark.rmm.pool.remap";
  private static final String DECAY = "spark.rmm.pool.decay";
  static final String OVERFLOW = "spark.rmm.pool.overflow";
  private static final List<String> OURS = Arrays.asList(REMAP, DECAY, OVERFLOW, RapidsHostSettings.ENABLED);
  private static final String SHUFFLE_MODE = "spark.rapids.shuffle.mode";
  private static final String DIRECT_STORAGE = "spark.rapids.memory.gpu.direct.storage.spill.enabled";

  final boolean hasSqlPlugin;
  /** Why the pool must not remap, or null. */
  final String contiguousBecause;
  /** Null unless it was given. */
  final Long decayMillis;
  /** As {@link Values#overflowBytes} has it. */
  final long overflowBytes;
  final RapidsHostSettings host;

  RapidsSettings(SparkConf conf) {
    // Spark starts the plugins of the default list first.
    String names = conf.get("spark.plugins.defaultList", "") + "," + conf.get("spark.plugins", "");
    List<String> plugins = Arrays.asList(names.trim().split("\\s*,\\s*"));
    String ours = RapidsPoolPlugin.class.getName();
    hasSqlPlugin = plugins.contains(SQL_PLUGIN);
    if (hasSqlPlugin && plugins.indexOf(SQL_PLUGIN) < plugins.indexOf(ours)) {
      throw new IllegalArgumentException("spark-rapids would make its pool before rmm-rs is in place. Set "
          + "spark.plugins=" + ours + "," + SQL_PLUGIN + ", and keep that order in spark.plugins.defaultList, which "
          + "Spark starts first");
    }
    for (Tuple2<String, String> given : conf.getAll()) {
      if (given._1().toLowerCase(Locale.ROOT).startsWith("spark.rmm.") && !OURS.contains(given._1())) {
        throw new IllegalArgumentException(given._1() + " is not a setting of RapidsPoolPlugin, which has only "
            + String.join(", ", OURS)
            + ". spark-rapids sizes the pool and spills, by its own spark.rapids.memory.* settings");
      }
    }
    host = new RapidsHostSettings(conf, hasSqlPlugin);
    String peer = otherHardware(conf);
    contiguousBecause = flag(conf, REMAP, true) ? peer : REMAP + " is false";
    // spark-rapids cannot count overflow toward its limit on host memory.
    boolean overflows = hasSqlPlugin && peer == null && !host.plan.hasOffHeapLimit;
    overflowBytes = conf.contains(OVERFLOW) ? Values.read(OVERFLOW, conf.get(OVERFLOW), Values::overflowBytes)
        : Settings.overflowBytes(overflows ? -1 : 0);
    if (overflowBytes != 0 && peer != null) {
      throw new IllegalArgumentException(OVERFLOW + " must be false while " + peer + ", which needs device memory");
    }
    decayMillis = conf.contains(DECAY) ? Values.read(DECAY, conf.get(DECAY), Values::delayMillis) : null;
  }

  /**
   * UCX and GPUDirect Storage register address ranges with other hardware, which a remap would leave stale. They also
   * expect all of the pool's blocks to be device memory.
   */
  private static String otherHardware(SparkConf conf) {
    if (conf.get(SHUFFLE_MODE, "").trim().equalsIgnoreCase("UCX")) {
      return "UCX shuffle is on";
    }
    return flag(conf, DIRECT_STORAGE, false) ? "GPUDirect Storage is on" : null;
  }

  private static boolean flag(SparkConf conf, String name, boolean unset) {
    return Values.read(name, conf.get(name, Boolean.toString(unset)), Values::flag);
  }
}
