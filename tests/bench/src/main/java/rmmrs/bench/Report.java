package rmmrs.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.StringJoiner;
import rmmrs.bench.table.Comparison;

/**
 * Turns results into one table on standard output and a chart. Arguments: the CSV to read, the cuDF bundle's samples,
 * which join the chart if they exist, and the SVG to write.
 */
public final class Report {
  private Report() {}

  public static void main(String[] arguments) throws IOException {
    Results results = new Results(Files.readAllLines(Path.of(arguments[0])));
    System.out.print(table(results));
    Files.writeString(Path.of(arguments[2]), Chart.draw(results, Comparison.read(Path.of(arguments[1]))));
  }

  static String table(Results results) {
    List<String> subjects = new ArrayList<>(Results.OURS);
    subjects.addAll(Results.PEERS);
    subjects.addAll(List.of("JNI floor", Results.UNSAFE));
    StringBuilder table = new StringBuilder("| workload | unit | " + String.join(" | ", subjects)
        + " | java / best peer | C API / best peer |\n| --- | --- |" + " ---: |".repeat(subjects.size() + 2) + "\n");
    results.units.forEach((workload, unit) -> {
      StringJoiner row = new StringJoiner(" | ", "| ", " |\n").add(workload).add(unit);
      for (String subject : subjects) {
        Double value = results.value(subject, workload);
        row.add(value != null && unit.equals("x peak")
            ? String.format(Locale.ROOT, "%.3f", value) : Results.format(value));
      }
      for (String subject : Results.OURS) {
        Double ratio = results.speedUp(subject, workload);
        row.add(ratio == null ? "" : Results.format(ratio) + "x");
      }
      table.append(row);
    });
    return table.toString();
  }
}
