package rmmrs.bench.table;

import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toList;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.StringJoiner;

/** Prints the TPC-H-derived runs as medians with their ranges. Fails if any rows differ. Argument: the samples. */
public final class Headline {
  private static final List<String> BASELINES = List.of("defaults", "pinned");

  private final List<Sample> samples;
  private final List<String> setups;

  Headline(List<Sample> samples) {
    this.samples = samples;
    setups = samples.stream().map(Sample::subject).distinct().sorted().toList();
  }

  public static void main(String[] arguments) throws IOException {
    List<Sample> samples = Files.readAllLines(Path.of(arguments[0])).stream().map(Sample::parse).toList();
    System.out.println(new Headline(samples).table());
    List<String> disputed = new Comparison(samples).disputed();
    long results = samples.stream().filter(sample -> sample.metric() == Metric.CHECKSUM).count();
    System.out.println(disputed.isEmpty() ? "All " + results + " results agree." : "The rows differ in " + disputed);
    System.exit(disputed.isEmpty() ? 0 : 1);
  }

  String table() {
    StringBuilder table = new StringBuilder("| workload | measure | " + String.join(" | ", setups) + " | "
        + String.join(" over ours | ", BASELINES) + " over ours |\n| --- | --- |"
        + " ---: |".repeat(setups.size() + BASELINES.size()) + "\n");
    Map<String, List<Sample>> rows = samples.stream().filter(sample -> sample.metric() != Metric.CHECKSUM)
        .collect(groupingBy(it -> it.workload() + " | " + it.metric().label, LinkedHashMap::new, toList()));
    rows.forEach((name, row) -> {
      StringJoiner cells = new StringJoiner(" | ", "| ", " |\n").add(name);
      setups.forEach(setup -> cells.add(withRange(values(row, setup))));
      BASELINES.forEach(setup -> cells.add(ratio(values(row, setup), values(row, Sample.OURS))));
      table.append(cells);
    });
    return table.toString();
  }

  private static double[] values(List<Sample> row, String setup) {
    return row.stream().filter(sample -> sample.subject().equals(setup))
        .mapToDouble(sample -> Double.parseDouble(sample.value())).sorted().toArray();
  }

  private static String withRange(double[] sorted) {
    if (sorted.length < 2) {
      return Arrays.stream(sorted).mapToObj(Comparison::format).collect(joining());
    }
    return Comparison.format(Metric.median(sorted)) + " (" + Comparison.format(sorted[0]) + " to "
        + Comparison.format(sorted[sorted.length - 1]) + ")";
  }

  private static String ratio(double[] baseline, double[] ours) {
    return baseline.length == 0 || ours.length == 0
        ? "" : String.format(Locale.ROOT, "%.2f", Metric.median(baseline) / Metric.median(ours));
  }
}
