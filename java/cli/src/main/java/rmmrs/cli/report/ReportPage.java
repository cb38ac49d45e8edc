package rmmrs.cli.report;

import static ai.rapids.cudf.RmmByteSize.format;
import static rmmrs.cli.log.Text.time;

import java.util.Arrays;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.LogStream;
import rmmrs.cli.log.LogSummary;
import rmmrs.cli.log.Text;

/** Lays an {@link Analysis} out as one page that has no script and loads nothing. */
public final class ReportPage {
  private final Html html = new Html();
  private final Analysis analysis;
  private final LogSummary log;

  private ReportPage(Analysis analysis) {
    this.analysis = analysis;
    log = analysis.summary;
  }

  public static String render(String logName, Analysis analysis) {
    ReportPage page = new ReportPage(analysis);
    page.html.begin(logName, "Allocation report");
    if (analysis.cause != null) {
      CauseSection.draw(page.html, analysis);
    }
    page.headline();
    page.html.notes("While reading the log", page.log.notes.sentences());
    page.timeline();
    page.failures();
    page.liveSets();
    page.histogram();
    page.streams();
    return page.html.end();
  }

  private void headline() {
    html.add("<dl>\n");
    figure("Peak", format(log.peakBytes), false);
    figure("Allocations", Text.count(log.allocations), false);
    figure("Failures", Text.count(log.failures), log.failures > 0);
    figure("Never freed", format(analysis.neverFreed.bytes), false);
    figure("Streams", Text.count(log.streams), false);
    figure("Duration", time(log.durationMicros), false);
    html.add("</dl>\n");
  }

  private void figure(String name, String value, boolean alarming) {
    html.add("<div class=\"%s\"><dt>%s</dt><dd>%s</dd></div>\n", alarming ? "alarm" : "", name, value);
  }

  private void timeline() {
    html.add("<section>\n<h2>Live bytes by stream</h2>\n");
    if (log.events() == 0) {
      html.add("<p>The log has no allocations.</p>\n</section>\n");
      return;
    }
    boolean timed = log.durationMicros > 0;
    if (timed) {
      html.add("<input type=\"radio\" name=\"axis\" id=\"time\" checked><label for=\"time\">By time</label>\n");
    }
    html.add("<input type=\"radio\" name=\"axis\" id=\"event\"%s><label for=\"event\">By event</label>\n",
        timed ? "" : " checked");
    if (timed) {
      TimelineChart.drawByTime(html, analysis.byTime);
    }
    TimelineChart.drawByEvent(html, analysis.byEvent);
    html.add("<ul class=\"legend\">\n");
    for (int band = 0; band < analysis.bands; band++) {
      html.add("<li><i class=\"b%d\"></i>%s</li>\n", band, analysis.isShared(band)
          ? Text.count(log.streams - band, "other stream") : analysis.streams.get(band).stream.name());
    }
    if (log.failures > 0) {
      html.add("<li><span class=\"alarm\">&#9660;</span> failed allocation</li>\n");
    }
    html.add("</ul>\n<p>Each column shows its highest moment.</p>\n</section>\n");
  }

  private void failures() {
    if (log.failures == 0) {
      return;
    }
    html.add("<section>\n<h2>Failures</h2>\n<p>%s; each retry counts.%s</p>\n",
        Text.count(log.failures, "failed allocation"), listed("first", log.failures));
    startTable("Stream", "Asked for", "Live then", "Time", "Line");
    for (Analysis.Failure failure : analysis.firstFailures) {
      Allocation request = failure.request;
      row(request.stream, format(request.size), format(failure.liveBytes), time(request.micros), request.line);
    }
    html.add("</table>\n</section>\n");
  }

  private void liveSets() {
    Allocation peak = log.peakAllocation;
    html.add("<div class=\"pair\">\n");
    liveSet("Live at the peak", analysis.atPeak,
        peak == null ? "" : ", at " + time(peak.micros) + " (line " + peak.line + ")");
    liveSet("Never freed", analysis.neverFreed, " when the log ends");
    html.add("</div>\n");
  }

  private void liveSet(String title, LiveSet set, String moment) {
    html.add("<section>\n<h2>%s</h2>\n", title);
    if (set.allocations == 0) {
      html.add("<p>Nothing.</p>\n</section>\n");
      return;
    }
    html.add("<p>%s in %s%s.%s</p>\n", format(set.bytes), Text.count(set.allocations, "allocation"), moment,
        listed("largest", set.allocations));
    startTable("Stream", "Size", "Address", "Allocated", "Line");
    for (Allocation block : set.largest) {
      row(block.stream, format(block.size), Text.hex(block.pointer), time(block.micros), block.line);
    }
    html.add("</table>\n</section>\n");
  }

  private void histogram() {
    long[] counts = analysis.sizeCounts;
    long most = Arrays.stream(counts).max().orElse(0);
    html.add("<section>\n<h2>Allocation sizes</h2>\n<table class=\"histogram\">\n"
        + "<tr><th>From</th><th>To under</th><th>Allocations</th><th></th></tr>\n");
    long shown = 0;
    for (int power = 0; shown < log.allocations; power++) {
      shown += counts[power];
      if (shown > 0) {
        html.add("<tr><td>%s</td><td>%s</td><td>%s</td><td>", powerOfTwo(power), powerOfTwo(power + 1),
            Text.count(counts[power]));
        if (counts[power] > 0) {
          html.add("<div style=\"width:%.2f%%\"></div>", 100.0 * counts[power] / most);
        }
        html.add("</td></tr>\n");
      }
    }
    html.add("</table>\n</section>\n");
  }

  private void streams() {
    html.add("<section>\n<h2>Streams</h2>\n<p>%s, by their own peaks.%s</p>\n", Text.count(log.streams, "stream"),
        listed("highest", log.streams));
    startTable("Stream", "Own peak", "At the log's peak", "Never freed", "Allocations", "Failures");
    analysis.streams.stream().limit(Analysis.LISTED).forEach(usage -> row(usage.stream, format(usage.peakBytes),
        format(usage.bytesAtLogPeak), format(usage.liveBytes), Text.count(usage.allocations),
        Text.count(usage.failures)));
    html.add("</table>\n</section>\n");
  }

  private void startTable(Object... headings) {
    html.add("<table>\n").row("th", headings);
  }

  private void row(LogStream stream, Object... cells) {
    html.add("<tr><td><i class=\"b%d\"></i>%s</td>", analysis.usage(stream).band, stream.name());
    Arrays.stream(cells).forEach(cell -> html.add("<td>%s</td>", cell));
    html.add("</tr>\n");
  }

  private static String listed(String which, long count) {
    return count > Analysis.LISTED ? " The " + which + " " + Analysis.LISTED + ":" : "";
  }

  private static String powerOfTwo(int power) {
    return format(power < Long.SIZE - 1 ? 1L << power : Long.MAX_VALUE).replace(".00", "");
  }
}
