package rmmrs.cudf;

import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import org.apache.spark.SparkConf;
import rmmrs.internal.Settings;
import rmmrs.internal.Values;
import scala.Tuple2;

/** What Spark's settings mean for rmm-rs. A wrong one is an {@link IllegalArgumentException} that names it. */
final class RapidsSettings {
  static final String SQL_PLUGIN = "com.nvidia.spark.SQLPlugin";
  static final String OVERFLOW = "spark.rmm.pool.overflow";
  private static final String POOL = "spark.rmm.pool.enabled";
  private static final String REMAP = "spark.rmm.pool.remap";
  private static final String DECAY = "spark.rmm.pool.decay";
  private static final String HOLDERS = "spark.rmm.holders.enabled";
  private static final String STAGE_PEAKS = "spark.rmm.stagePeaks.enabled";
  private static final String DUMP_DIRECTORY = "spark.rmm.dump.dir";
  private static final String DUMP_LIMIT = "spark.rmm.dump.limit";
  private static final List<String> OURS = Arrays.asList(RollOut.ENABLED, RollOut.CANARY, RollOut.STRICT, POOL, REMAP,
      DECAY, OVERFLOW, RapidsHostSettings.ENABLED, HOLDERS, STAGE_PEAKS, DUMP_DIRECTORY, DUMP_LIMIT);
  private static final String OVERFLOW_ADVICE = "To avoid that, lower spark.rapids.sql.concurrentGpuTasks, "
      + "spark.rapids.sql.batchSizeBytes or spark.sql.files.maxPartitionBytes, or raise spark.sql.shuffle.partitions. "
      + "To fail instead, set " + OVERFLOW + "=false";

  final boolean hasSqlPlugin;
  final DevicePlan device = new DevicePlan();
  final HostPlan host;
  final boolean explainsFailures;
  final boolean showsStagePeaks;
  final Path dumpDirectory;
  /** YARN keeps the files in a container's log folder, though not its subfolders, and deletes all else. */
  final boolean dumpsAmongLogs;
  final int dumpLimit;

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
    SparkValues values = new SparkValues(conf);
    host = new RapidsHostSettings(values, hasSqlPlugin).plan;
    planDevice(values);
    explainsFailures = values.flag(HOLDERS, true) && device.isEnabled;
    showsStagePeaks = values.flag(STAGE_PEAKS, true) && (device.isEnabled || host.isEnabled);
    String yarnLogs = System.getProperty("spark.yarn.app.container.log.dir");
    dumpsAmongLogs = yarnLogs != null && values.text(DUMP_DIRECTORY).isEmpty();
    Path unset = Paths.get(dumpsAmongLogs ? yarnLogs : System.getProperty("java.io.tmpdir"));
    dumpDirectory = values.read(DUMP_DIRECTORY, unset, Values::folder).toAbsolutePath();
    dumpLimit = values.read(DUMP_LIMIT, 10, Values::count);
  }

  private void planDevice(SparkValues values) {
    device.isEnabled = values.flag(POOL, true);
    device.contiguousBecause = values.flag(REMAP, true) ? null : REMAP + " is false";
    device.decayMillis = values.read(DECAY, null, Values::delayMillis);
    device.mapsLater = hasSqlPlugin;
    device.overflowAdvice = hasSqlPlugin ? OVERFLOW_ADVICE : null;
    // Under either prefix, since a release that knows only the older one goes by that.
    device.servesUcx = values.text("spark.rapids.shuffle.mode").equalsIgnoreCase("UCX")
        || values.text("spark.cudf.shuffle.mode").equalsIgnoreCase("UCX");
    String mode = values.text(values.ofRapids("memory.gpu.pool"));
    boolean isRegistered = device.servesUcx && mode.matches("(?i)ARENA|DEFAULT");
    // spark-rapids cannot count overflow toward its limit on host memory.
    long unset = Settings.overflowBytes(hasSqlPlugin && !isRegistered && !host.hasOffHeapLimit ? -1 : 0);
    device.overflowBytes = device.isEnabled ? values.read(OVERFLOW, unset, Values::overflowBytes) : 0L;
    if (device.overflowBytes != 0 && isRegistered) {
      throw new IllegalArgumentException(OVERFLOW + " must be false while UCX shuffle is on and the pool is " + mode
          + ", since UCX's buffers then come from the pool and must be device memory. The pool ASYNC allows both");
    }
  }
}
