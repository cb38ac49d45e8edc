package rmmrs.cudf;

import java.math.BigDecimal;
import java.math.RoundingMode;
import org.apache.spark.SparkConf;

/** Which executors get rmm-rs. With the main switch off, no other setting is read, so that it always works. */
final class RollOut {
  static final String ENABLED = "spark.rmm.enabled";
  static final String CANARY = "spark.rmm.canary";
  static final String STRICT = "spark.rmm.strict";

  final boolean isEnabled;
  /** Whether a cuDF that cannot be used is an error. */
  final boolean isStrict;
  private final BigDecimal share;

  RollOut(SparkConf conf) {
    SparkValues values = new SparkValues(conf);
    isEnabled = values.flag(ENABLED, true);
    isStrict = isEnabled && values.flag(STRICT, false);
    share = isEnabled ? values.read(CANARY, BigDecimal.ONE, RollOut::share) : BigDecimal.ZERO;
  }

  boolean isForAll() {
    return share.compareTo(BigDecimal.ONE) == 0;
  }

  /** Spark numbers its executors in order, so every run of them has the share. The first is 1, or the driver itself. */
  boolean includes(String executor) {
    long number = executor.matches("\\d{1,18}") ? Long.parseLong(executor) : 1;
    return chosenUpTo(number).compareTo(chosenUpTo(number - 1)) > 0;
  }

  private BigDecimal chosenUpTo(long number) {
    return share.multiply(BigDecimal.valueOf(number)).setScale(0, RoundingMode.CEILING);
  }

  private static BigDecimal share(String text) {
    if (text.matches("(\\d{1,9}\\.?\\d{0,18}|\\.\\d{1,18})\\s*%?")) {
      BigDecimal share = new BigDecimal(text.replace("%", "").trim()).movePointLeft(text.endsWith("%") ? 2 : 0);
      if (share.compareTo(BigDecimal.ONE) <= 0) {
        return share;
      }
    }
    throw new IllegalArgumentException("it must be a share of the executors from 0 to 1, as in 0.1 or 10%");
  }
}
