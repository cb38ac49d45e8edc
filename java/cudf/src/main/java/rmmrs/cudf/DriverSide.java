package rmmrs.cudf;

import java.util.Arrays;
import java.util.Collections;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.spark.SparkContext;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.PluginContext;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.spark.StageAccumulator;

/** Checks the settings, and hears from the executors. It never loads a native library. */
final class DriverSide implements DriverPlugin {
  // A message is one of these, and then an executor's id or the warning.
  static final String ACTIVE = "active";
  static final String WARNING = "warning";
  private static final Logger LOG = LoggerFactory.getLogger(RapidsPoolPlugin.class);

  private final CanaryComparison comparison = new CanaryComparison(LOG::warn);
  private final AtomicBoolean hasWarned = new AtomicBoolean();
  private StageAccumulator[] accumulators;
  private volatile byte[] serialized;
  private volatile boolean compares;

  /** Here a mistake stops the application once, where on the executors it would have them restarted again and again. */
  @Override
  public Map<String, String> init(SparkContext spark, PluginContext context) {
    RollOut rollOut = new RollOut(context.conf());
    if (!rollOut.isEnabled) {
      return Collections.emptyMap();
    }
    RapidsSettings settings = new RapidsSettings(context.conf());
    if (!settings.hasSqlPlugin) {
      LOG.warn("spark.plugins does not name {}, so executors get an rmm-rs pool only if your own code calls "
          + "Rmm.initialize", RapidsSettings.SQL_PLUGIN);
    } else if (rollOut.isStrict) {
      CudfRelease.onClassPath();
    } else {
      CudfRelease.requireNoClash();
    }
    if (settings.showsStagePeaks) {
      accumulators = Arrays.stream(LiveBlocks.Place.values())
          .map(place -> "rmm stage peak " + place.name().toLowerCase(Locale.ROOT) + " bytes")
          .map(name -> StageAccumulator.create(spark, name, true)).toArray(StageAccumulator[]::new);
      serialized = SerializationUtils.serialize(accumulators);
    }
    compares = !rollOut.isForAll();
    if (compares) {
      spark.addSparkListener(comparison);
    }
    return Collections.emptyMap();
  }

  @Override
  public Object receive(Object message) {
    String[] words = (String[]) message;
    if (words[0].equals(ACTIVE)) {
      if (compares) {
        comparison.noteCanary(words[1]);
      }
      return serialized;
    }
    if (!hasWarned.getAndSet(true)) {
      LOG.warn("An executor says: {}", words[1]);
    }
    return null;
  }
}
