package rmmrs.bench;

import java.util.Comparator;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;

/** The rows that every side of the benchmark prints: {@code subject,workload,value,unit}. */
final class Results {
  static final List<String> OURS = List.of("java", "C API");
  static final List<String> PEERS = List.of("librmm pool", "librmm arena", "librmm async", "PyTorch");

  /** Our jar with the host buffers that it has before Java 22. */
  static final String UNSAFE = "java with Unsafe";

  /** Unit by workload, in the order first seen. */
  final Map<String, String> units = new LinkedHashMap<>();
  private final Map<List<String>, Double> values = new HashMap<>();

  Results(List<String> rows) {
    for (String row : rows) {
      String[] cells = row.split(",");
      if (cells.length == 4) {
        units.put(cells[1], cells[3]);
        values.put(List.of(cells[0], cells[1]), Double.valueOf(cells[2]));
      }
    }
  }

  static void print(String subject, String workload, double value, String unit) {
    System.out.printf(Locale.ROOT, "%s,%s,%.6g,%s%n", subject, workload, value, unit);
  }

  /** Null if it was not measured. */
  Double value(String subject, String workload) {
    return values.get(List.of(subject, workload));
  }

  /** How many times faster than the fastest peer; null where that is not known or not a speed. */
  Double speedUp(String subject, String workload) {
    String unit = units.get(workload);
    Double ours = value(subject, workload);
    if (ours == null || ours == 0 || !List.of("ns", "ms", "M/s").contains(unit)) {
      return null;
    }
    return PEERS.stream().map(peer -> value(peer, workload)).filter(Objects::nonNull)
        .map(peer -> unit.equals("M/s") ? ours / peer : peer / ours).min(Comparator.naturalOrder()).orElse(null);
  }

  static String format(Double value) {
    if (value == null) {
      return "";
    }
    int decimals = value == Math.rint(value) || value >= 100 ? 0 : value >= 10 ? 1 : 2;
    return String.format(Locale.ROOT, "%,." + decimals + "f", value);
  }
}
