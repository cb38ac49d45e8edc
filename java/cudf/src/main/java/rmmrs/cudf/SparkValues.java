package rmmrs.cudf;

import java.util.function.Function;
import org.apache.spark.SparkConf;
import org.apache.spark.network.util.JavaUtils;
import rmmrs.internal.Values;

/** Reads Spark's settings. An empty one counts as unset, and a wrong one is named in the exception. */
final class SparkValues {
  private final SparkConf conf;

  SparkValues(SparkConf conf) {
    this.conf = conf;
  }

  /** Returns the name under which a setting of spark-rapids is given. As there, the newer prefix comes first. */
  String ofRapids(String suffix) {
    return (conf.contains("spark.cudf." + suffix) ? "spark.cudf." : "spark.rapids.") + suffix;
  }

  String text(String name) {
    return conf.get(name, "").trim();
  }

  boolean flag(String name, boolean unset) {
    return read(name, unset, Values::flag);
  }

  /** Any negative size reads as -1. */
  long bytes(String name, long unset) {
    return read(name, unset, text -> text.startsWith("-") ? -1 : JavaUtils.byteStringAsBytes(text));
  }

  /** Returns the bytes of a size whose unit, if it has none, is MiB. */
  long mebibytes(String name, long unset) {
    return read(name, unset, text -> JavaUtils.byteStringAsMb(text) << 20);
  }

  <T> T read(String name, T unset, Function<String, T> parse) {
    return text(name).isEmpty() ? unset : Values.read(name, text(name), parse);
  }
}
