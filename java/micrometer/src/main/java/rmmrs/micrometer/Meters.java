package rmmrs.micrometer;

import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Gauge;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.binder.BaseUnits;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.function.LongSupplier;
import java.util.function.ToDoubleFunction;

/** Turns the library's gauges into meters with Micrometer's names and units. */
final class Meters {
  /** What the end of a figure's name says. A registry adds the unit in its own way. */
  private enum Unit {
    BYTES("Bytes", "", BaseUnits.BYTES, 1),
    MILLIS("Millis", "Time", "seconds", 1e3),
    NANOS("Nanos", "Time", "seconds", 1e9),
    NONE("", "", null, 1);

    final String suffix;
    final String replacement;
    final String baseUnit;
    final double perBaseUnit;

    Unit(String suffix, String replacement, String baseUnit, double perBaseUnit) {
      this.suffix = suffix;
      this.replacement = replacement;
      this.baseUnit = baseUnit;
      this.perBaseUnit = perBaseUnit;
    }

    static Unit of(String key) {
      for (Unit unit : values()) {
        if (key.endsWith(unit.suffix)) {
          return unit;
        }
      }
      return NONE;
    }
  }

  private Meters() {}

  static List<Meter> register(MeterRegistry registry, String prefix, Map<String, LongSupplier> gauges, Tags tags) {
    List<Meter> meters = new ArrayList<>();
    gauges.forEach((key, gauge) -> {
      // Its twin in nanoseconds becomes the same meter.
      if (!key.equals("poolRemapMillis")) {
        meters.add(register(registry, prefix, key, gauge, tags));
      }
    });
    return meters;
  }

  private static Meter register(MeterRegistry registry, String prefix, String key, LongSupplier gauge, Tags tags) {
    Figure known = Figure.named(key);
    // That of a newer library keeps its whole name, which then cannot be another meter's.
    Unit unit = known == null ? Unit.NONE : Unit.of(key);
    String stem = key.substring(0, key.length() - unit.suffix.length()) + unit.replacement;
    String name = prefix + stem.replaceAll("(?=[A-Z])", ".").toLowerCase(Locale.ROOT);
    String description = known == null ? "The figure " + key + " of rmm-rs" : known.description;
    // A meter refers weakly to its object, but strongly to its function. So the function keeps the object.
    ToDoubleFunction<LongSupplier> read = unused -> gauge.getAsLong() / unit.perBaseUnit;
    if (known != null && known.isTotal) {
      return FunctionCounter.builder(name, gauge, read).description(description).baseUnit(unit.baseUnit).tags(tags)
          .register(registry);
    }
    return Gauge.builder(name, gauge, read).description(description).baseUnit(unit.baseUnit).tags(tags)
        .register(registry);
  }
}
