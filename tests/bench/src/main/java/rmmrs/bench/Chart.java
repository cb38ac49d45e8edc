package rmmrs.bench;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Locale;
import java.util.stream.Stream;
import rmmrs.bench.table.Comparison;
import rmmrs.bench.table.Metric;
import rmmrs.bench.table.Sample;

/** Draws the headline workloads as SVG: ours beside the best peer, each in a panel with its own linear scale. */
final class Chart {
  private static final int COLUMNS = 3;
  private static final int WIDTH = 310;
  private static final int HEIGHT = 122;
  private static final int LABELS = 104;
  private static final int LONGEST_BAR = 140;
  private static final int ROW = 22;

  private record Bar(String label, double value, boolean isOurs) {}

  private record Panel(String title, String unit, List<Bar> bars) {}

  private Chart() {}

  static String draw(Results results, Comparison samples) {
    String rate = "million steps a second";
    String tail = "99th percentile in µs; shorter is better";
    String filled = "percent in use at the first failure";
    List<Panel> panels = Stream.of(
        of(results, "threads1", "One thread", rate),
        of(results, "threads16", "16 threads, fresh pool", rate),
        of(samples, "threads16, 80% full", Metric.RATE, "16 threads, pool 80% full", rate),
        of(samples, "85% full, to 64 MiB", Metric.RATE, "Whole card, 85% full, 16 threads", rate),
        of(samples, "threads16, 95% full, to 1024 MiB", Metric.P99, "Whole card, 95% full, 16 threads", tail),
        of(samples, "threads1, 95% full, to 1024 MiB", Metric.P99, "Whole card, 95% full, one thread", tail),
        of(samples, "card, fill to 64 MiB", Metric.FILLED, "Whole card, random sizes", filled),
        of(samples, "card, survivors", Metric.FILLED, "Whole card, results among temporaries", filled),
        of(samples, ", 2 GiB", Metric.ALLOCATOR, "Spark queries in 2 GiB", "ms in the allocator; shorter is better"))
        .filter(panel -> !panel.bars.isEmpty()).toList();
    StringBuilder svg = new StringBuilder(String.format(Locale.ROOT,
        "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-family='sans-serif' font-size='13'>%n"
            + "<rect width='100%%' height='100%%' fill='white'/>%n",
        WIDTH * COLUMNS, HEIGHT * ((panels.size() + COLUMNS - 1) / COLUMNS)));
    for (int index = 0; index < panels.size(); index++) {
      draw(svg, panels.get(index), 10 + WIDTH * (index % COLUMNS), HEIGHT * (index / COLUMNS));
    }
    return svg.append("</svg>\n").toString();
  }

  private static Panel of(Results results, String workload, String title, String unit) {
    List<Bar> bars = Stream.concat(Results.OURS.stream(), Results.PEERS.stream())
        .filter(subject -> results.value(subject, workload) != null)
        .map(subject -> new Bar(subject.replace("java", "rmm-rs jar").replace("C API", "rmm-rs from C"),
            results.value(subject, workload), Results.OURS.contains(subject))).toList();
    return new Panel(title, unit, withBestPeer(bars, false));
  }

  private static Panel of(Comparison samples, String ending, Metric metric, String title, String unit) {
    List<Bar> bars = new ArrayList<>(List.of(
        new Bar("rmm-rs jar", samples.total(ending, metric, Sample.STANDALONE), true),
        new Bar("under cuDF", samples.total(ending, metric, Sample.OURS), true)));
    Comparison.PEERS.forEach(peer -> bars.add(new Bar(peer, samples.total(ending, metric, peer), false)));
    bars.removeIf(bar -> Double.isNaN(bar.value));
    return new Panel(title, unit, withBestPeer(bars, metric.isLowerBetter()));
  }

  private static List<Bar> withBestPeer(List<Bar> bars, boolean isLowerBetter) {
    Comparator<Bar> merit = Comparator.comparingDouble(bar -> isLowerBetter ? -bar.value : bar.value);
    Stream<Bar> best = bars.stream().filter(bar -> !bar.isOurs).max(merit).stream();
    return Stream.concat(bars.stream().filter(Bar::isOurs), best).toList();
  }

  private static void draw(StringBuilder svg, Panel panel, int left, int top) {
    text(svg, left, top + 20, "font-weight='bold'", panel.title);
    text(svg, left, top + 37, "fill='#59636e'", panel.unit);
    double longest = panel.bars.stream().mapToDouble(Bar::value).max().orElseThrow();
    int y = top + 46;
    for (Bar bar : panel.bars) {
      int width = (int) Math.ceil(LONGEST_BAR * bar.value / longest);
      text(svg, left, y + 14, "", bar.label);
      svg.append(String.format(Locale.ROOT, "<rect x='%d' y='%d' width='%d' height='18' fill='%s'/>%n",
          left + LABELS, y, width, bar.isOurs ? "#1f6feb" : "#8c959f"));
      text(svg, left + LABELS + width + 5, y + 14, "", Comparison.format(bar.value));
      y += ROW;
    }
  }

  private static void text(StringBuilder svg, int x, int y, String style, String content) {
    svg.append(String.format(Locale.ROOT, "<text x='%d' y='%d' %s>%s</text>%n", x, y, style, content));
  }
}
