package rmmrs.bench.table;

import java.util.Arrays;
import java.util.function.ToDoubleFunction;

/** What a sample measures, how repeated samples combine, and which way is better. */
public enum Metric {
  STEP("ns a step", Metric::median, Better.LOWER),
  RATE("M steps/s", Metric::median, Better.HIGHER),
  P99("p99, us", Metric::median, Better.LOWER),
  REFUSED("refused, %", Metric::median, Better.NEITHER),
  FILLED("filled, %", Metric::median, Better.HIGHER),
  READY("ready, ms", Metric::median, Better.LOWER),
  TIME("median time, ms", Metric::median, Better.LOWER),
  RUNS("runs", Metric::sum, Better.NEITHER),
  FAILURES("failures", Metric::sum, Better.NEITHER),
  SPILLED("median spilled, MiB", Metric::median, Better.NEITHER),
  RETRIES("mean retries", Metric::mean, Better.NEITHER),
  ALLOCATOR("median in allocator, ms", Metric::median, Better.LOWER),
  REFUSALS("refusals", Metric::sum, Better.NEITHER),
  POOL_REFUSALS("refusals below the limiter", Metric::sum, Better.NEITHER),
  REFUSAL("one refusal, us", Metric::median, Better.LOWER),
  LONGEST_CALL("longest call, ms", values -> Arrays.stream(values).max().orElseThrow(), Better.LOWER),
  RESIDENT("peak resident, MiB", Metric::median, Better.LOWER),
  PINNED_HELD("pinned, MiB", Metric::median, Better.LOWER),
  PINNED_SLACK("pinned over its live peak", Metric::median, Better.LOWER),
  FALLBACKS("fallbacks", Metric::median, Better.NEITHER),
  GROWING("growing, ms", Metric::median, Better.LOWER),
  FINISHED("queries that finish", Metric::median, Better.NEITHER),
  OVERFLOW("overflow, MiB", Metric::median, Better.NEITHER),
  OVERFLOWED("blocks that overflowed", Metric::median, Better.NEITHER),
  /** Text, on which all samples of a workload must agree. */
  CHECKSUM("checksum", null, Better.NEITHER);

  /** {@code NEITHER} is for counts that are often zero, where a ratio says nothing. */
  enum Better { LOWER, HIGHER, NEITHER }

  final String label;
  final ToDoubleFunction<double[]> combine;
  final Better better;

  Metric(String label, ToDoubleFunction<double[]> combine, Better better) {
    this.label = label;
    this.combine = combine;
    this.better = better;
  }

  public boolean isLowerBetter() {
    return better == Better.LOWER;
  }

  static double median(double[] values) {
    double[] sorted = Arrays.stream(values).sorted().toArray();
    return (sorted[(sorted.length - 1) / 2] + sorted[sorted.length / 2]) / 2;
  }

  private static double sum(double[] values) {
    return Arrays.stream(values).sum();
  }

  private static double mean(double[] values) {
    return sum(values) / values.length;
  }
}
