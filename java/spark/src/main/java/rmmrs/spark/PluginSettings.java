package rmmrs.spark;

import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import ai.rapids.cudf.RmmHolders;
import java.time.Duration;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.function.Function;
import java.util.function.LongUnaryOperator;
import org.apache.spark.SparkConf;
import org.apache.spark.TaskContext;
import rmmrs.internal.Values;
import rmmrs.spill.SpillOptions;
import scala.Tuple2;

/** Every {@code spark.rmm.*} setting. A wrong or unknown one is an {@link IllegalArgumentException} that names it. */
final class PluginSettings {
  private static final String PREFIX = "spark.rmm.";
  static final String POOL_SIZE = PREFIX + "pool.size";
  static final String PINNED_SIZE = PREFIX + "pinned.size";
  static final String GPU_NUMBERING = PREFIX + "gpu.numbering";
  static final String BACKEND = PREFIX + "backend";

  final int mode;
  /** From the device's free bytes. */
  final LongUnaryOperator poolSize;
  final long pinnedSize;
  final String gpuNumbering;
  final SpillOptions spilling = new SpillOptions();
  final boolean reclaimFailedTasks;
  /** Null unless it was given. */
  final RmmHolders.CallSites callSites;
  /** The library's own properties, for the settings that were given. */
  final Map<String, String> properties = new LinkedHashMap<>();

  private final SparkConf conf;
  /** What each setting is, or defaults to. */
  private final Map<String, String> known = new LinkedHashMap<>();

  PluginSettings(SparkConf conf) {
    this.conf = conf;
    mode = read(PREFIX + "mode", "POOL", PluginSettings::mode);
    poolSize = read(POOL_SIZE, "90%", PluginSettings::poolSize);
    pinnedSize = read(PINNED_SIZE, "0", RmmByteSize::parse);
    gpuNumbering = read(GPU_NUMBERING, "auto", text -> Values.choice(text, "auto", "machine", "visible"));
    // More than that would be memory that nobody has asked the cluster for.
    spilling.withHostLimit(read(PREFIX + "spill.hostLimit", known.get(PINNED_SIZE), RmmByteSize::parse));
    read(PREFIX + "spill.diskLimit", null, text -> spilling.withDiskLimit(RmmByteSize.parse(text)));
    read(PREFIX + "retry.waitLimit", "60s", text -> spilling.withWaitLimit(duration(text)));
    spilling.withEncryption(conf.getBoolean("spark.io.encryption.enabled", false));
    spilling.withTaskContext(PluginSettings::taskOfThisThread);
    reclaimFailedTasks = read(PREFIX + "task.reclaimOnFailure", "true", Values::flag);
    forward(PREFIX + "pool.remap", "pool.remap", PluginSettings::flag);
    forward(PREFIX + "pool.decay", "pool.decay", checkedBy(Values::delayMillis));
    forward(PREFIX + "pool.overflow", "pool.overflow", checkedBy(Values::overflowBytes));
    forward(PREFIX + "perThreadDefaultStream", "per-thread-default-stream", PluginSettings::flag);
    forward(BACKEND, "backend", text -> Values.choice(text, "cuda", "host", "auto"));
    forward(PREFIX + "host.capacity", "host.capacity", text -> Long.toString(RmmByteSize.parse(text)));
    callSites = read(PREFIX + "callSites", null,
        text -> RmmHolders.CallSites.valueOf(Values.callSites(text).toUpperCase(Locale.ROOT)));
    forward(PREFIX + "dump.dir", "dump.dir", PluginSettings::localFolder);
    forward(PREFIX + "dump.limit", "dump.limit", text -> Integer.toString(Values.count(text)));

    for (Tuple2<String, String> given : conf.getAll()) {
      if (given._1().toLowerCase(Locale.ROOT).startsWith(PREFIX) && !known.containsKey(given._1())) {
        throw new IllegalArgumentException(given._1() + " is not a setting; choose among " + known.keySet());
      }
    }
  }

  @Override
  public String toString() {
    Map<String, String> set = new LinkedHashMap<>(known);
    set.values().removeIf(value -> value == null);
    return "Device memory settings: " + set;
  }

  /** Spark hands a task's context to the threads that feed Python workers and pipes. */
  private static Long taskOfThisThread() {
    TaskContext context = TaskContext.get();
    return context == null ? null : Long.valueOf(context.taskAttemptId());
  }

  private <T> T read(String name, String unset, Function<String, T> parse) {
    String text = conf.get(name, unset);
    known.put(name, text);
    return text == null ? null : Values.read(name, text, parse);
  }

  private void forward(String name, String property, Function<String, String> parse) {
    String value = read(name, null, parse);
    if (value != null) {
      properties.put("ai.rapids.cudf." + property, value);
    }
  }

  private static int mode(String text) {
    String mode = Values.choice(text, "POOL", "ARENA", "CUDA_ASYNC");
    return mode.equals("POOL") ? RmmAllocationMode.POOL
        : mode.equals("ARENA") ? RmmAllocationMode.ARENA : RmmAllocationMode.CUDA_ASYNC;
  }

  private static LongUnaryOperator poolSize(String text) {
    if (text.endsWith("%")) {
      double percent = text.matches("\\d+(\\.\\d+)?\\s*%") ? Double.parseDouble(text.replace("%", "")) : 0;
      if (percent <= 0 || percent > 100) {
        throw new IllegalArgumentException("a share of the free memory must be above 0% and at most 100%");
      }
      return free -> (long) (free * percent / 100);
    }
    long bytes = RmmByteSize.parse(text);
    if (bytes < 256) {
      throw new IllegalArgumentException("that is no pool; write a size such as 8g, or a share such as 90%");
    }
    return free -> bytes;
  }

  private static Duration duration(String text) {
    if (text.matches("\\d+")) {
      throw new IllegalArgumentException("a time needs a unit, as in 500ms, 60s or 5min");
    }
    return Duration.ofMillis(new SparkConf(false).getTimeAsMs("the time", text));
  }

  private static String flag(String text) {
    return Boolean.toString(Values.flag(text));
  }

  /** For a value that the library reads from the same text. */
  private static Function<String, String> checkedBy(Function<String, ?> parse) {
    return text -> {
      parse.apply(text);
      return text;
    };
  }

  private static String localFolder(String text) {
    return text.isEmpty() ? text : Values.folder(text).toString();
  }
}
