package rmmrs.bench.table;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.EnumMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.StringJoiner;
import java.util.stream.Stream;

/** Prints raw results as one table, with ours against the best peer. Fails if checksums differ. Argument: the file. */
public final class Comparison {
  public static final List<String> PEERS = List.of("POOL", "ARENA", "CUDA_ASYNC");

  private final List<String> subjects;
  /** Those that are compared with the peers. */
  private final List<String> ours;
  private final Map<String, Map<Metric, List<Sample>>> workloads = new LinkedHashMap<>();

  Comparison(List<Sample> samples) {
    subjects = Stream.concat(Stream.of(Sample.OURS), samples.stream().map(Sample::subject))
        .filter(subject -> !subject.equals(Sample.EXPECTED)).distinct().toList();
    ours = Stream.of(Sample.OURS, Sample.STANDALONE).filter(subjects::contains).toList();
    for (Sample sample : samples) {
      workloads.computeIfAbsent(sample.workload(), unused -> new EnumMap<>(Metric.class))
          .computeIfAbsent(sample.metric(), unused -> new ArrayList<>()).add(sample);
    }
  }

  /** A file that does not exist has no samples. */
  public static Comparison read(Path file) throws IOException {
    List<String> lines = Files.exists(file) ? Files.readAllLines(file) : List.of();
    return new Comparison(lines.stream().map(Sample::parse).toList());
  }

  public static void main(String[] arguments) throws IOException {
    Comparison comparison = read(Path.of(arguments[0]));
    System.out.print(comparison.table());
    List<String> disputed = comparison.disputed();
    disputed.forEach(workload -> System.err.println("Checksums differ: " + workload));
    System.exit(disputed.isEmpty() ? 0 : 1);
  }

  String table() {
    StringBuilder table = new StringBuilder("| workload | measure | " + String.join(" | ", subjects) + " | "
        + String.join(" against best peer | ", ours) + " against best peer |\n| --- | --- |"
        + " ---: |".repeat(subjects.size() + ours.size()) + "\n");
    workloads.forEach((workload, metrics) -> metrics.forEach((metric, samples) -> {
      StringJoiner row = new StringJoiner(" | ", "| ", " |\n").add(workload).add(metric.label);
      if (metric == Metric.CHECKSUM) {
        subjects.forEach(subject -> row.add(String.join(" or ", values(samples, subject).distinct().toList())));
        ours.forEach(subject -> row.add(subject.equals(Sample.OURS) ? verdict(samples) : ""));
      } else {
        subjects.forEach(subject -> row.add(format(combine(metric, samples, subject))));
        ours.forEach(subject -> row.add(advantage(metric, samples, subject)));
      }
      table.append(row);
    }));
    return table.toString();
  }

  /** The sum over the workloads whose names have that ending; NaN unless the subject has a figure for each of them. */
  public double total(String ending, Metric metric, String subject) {
    return workloads.keySet().stream().filter(workload -> workload.endsWith(ending))
        .map(workload -> workloads.get(workload).get(metric)).filter(Objects::nonNull)
        .mapToDouble(samples -> combine(metric, samples, subject)).reduce(Double::sum).orElse(Double.NaN);
  }

  /** The workloads that have more than one checksum. */
  List<String> disputed() {
    return workloads.keySet().stream()
        .filter(workload -> differ(workloads.get(workload).getOrDefault(Metric.CHECKSUM, List.of()))).toList();
  }

  private static boolean differ(List<Sample> samples) {
    return samples.stream().map(Sample::value).distinct().count() > 1;
  }

  private static String verdict(List<Sample> checksums) {
    if (differ(checksums)) {
      return "DIFFERENT";
    }
    if (values(checksums, Sample.EXPECTED).findAny().isPresent()) {
      return "as expected";
    }
    return checksums.stream().map(Sample::subject).distinct().count() > 1 ? "same" : "";
  }

  /** Above 1 where ours is better. */
  private static String advantage(Metric metric, List<Sample> samples, String subject) {
    double own = combine(metric, samples, subject);
    double ratio = PEERS.stream().mapToDouble(peer -> combine(metric, samples, peer))
        .map(peer -> metric.better == Metric.Better.HIGHER ? own / peer : peer / own)
        .filter(Double::isFinite).min().orElse(Double.NaN);
    return metric.better == Metric.Better.NEITHER || Double.isNaN(ratio)
        ? "" : String.format(Locale.ROOT, "%,.2fx", ratio);
  }

  /** NaN if it was not measured. */
  private static double combine(Metric metric, List<Sample> samples, String subject) {
    double[] values = values(samples, subject).mapToDouble(Double::parseDouble).toArray();
    return values.length == 0 ? Double.NaN : metric.combine.applyAsDouble(values);
  }

  private static Stream<String> values(List<Sample> samples, String subject) {
    return samples.stream().filter(sample -> sample.subject().equals(subject)).map(Sample::value);
  }

  public static String format(double value) {
    int decimals = value == Math.rint(value) || value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : 3;
    return Double.isNaN(value) ? "" : String.format(Locale.ROOT, "%,." + decimals + "f", value);
  }
}
