package rmmrs.bench;

import java.util.ArrayList;
import java.util.List;
import java.util.Locale;

/** Draws steps per second on the headline workloads as SVG: one panel each, on its own linear scale. */
final class Chart {
  private static final List<String> WORKLOADS = List.of("pair", "churn1k", "churn100k", "threads16");
  private static final List<String> TITLES =
      List.of("1 live buffer", "1,000 live buffers", "100,000 live buffers", "16 threads");
  private static final int LABELS = 130;
  private static final int PANEL = 190;
  private static final int LONGEST_BAR = 130;
  private static final int ROW = 24;
  private static final int TOP = 62;

  private Chart() {}

  static String draw(Results results) {
    List<String> subjects = new ArrayList<>(Results.OURS);
    subjects.addAll(Results.PEERS);
    StringBuilder svg = new StringBuilder(String.format(Locale.ROOT,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>%n"
            + "<rect width='100%%' height='100%%' fill='white'/>%n",
        LABELS + PANEL * WORKLOADS.size(), TOP + ROW * subjects.size() + 10));
    text(svg, 10, 22, "bold", "Million frees and allocations a second (longer is faster)");
    for (int row = 0; row < subjects.size(); row++) {
      String subject = subjects.get(row);
      String label = subject.equals("java") ? "rmm-rs from Java" : subject.equals("native") ? "rmm-rs native" : subject;
      text(svg, 10, TOP + ROW * row + 14, "normal", label);
    }
    for (int panel = 0; panel < WORKLOADS.size(); panel++) {
      String workload = WORKLOADS.get(panel);
      int left = LABELS + PANEL * panel;
      text(svg, left, TOP - 10, "bold", TITLES.get(panel));
      double best = subjects.stream().mapToDouble(subject -> rate(results, subject, workload)).max().orElse(0);
      for (int row = 0; row < subjects.size(); row++) {
        double rate = rate(results, subjects.get(row), workload);
        if (rate > 0) {
          int width = (int) Math.ceil(LONGEST_BAR * rate / best);
          svg.append(String.format(Locale.ROOT, "<rect x='%d' y='%d' width='%d' height='18' fill='%s'/>%n",
              left, TOP + ROW * row, width, row < Results.OURS.size() ? "#1f6feb" : "#8c959f"));
          text(svg, left + width + 5, TOP + ROW * row + 14, "normal", Results.format(rate));
        }
      }
    }
    return svg.append("</svg>\n").toString();
  }

  private static double rate(Results results, String subject, String workload) {
    Double value = results.value(subject, workload);
    return value == null ? 0 : results.units.get(workload).equals("ns") ? 1e3 / value : value;
  }

  private static void text(StringBuilder svg, int x, int y, String weight, String content) {
    svg.append(String.format(Locale.ROOT, "<text x='%d' y='%d' font-weight='%s'>%s</text>%n", x, y, weight, content));
  }
}
