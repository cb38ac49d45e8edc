package rmmrs.cli.report;

import static ai.rapids.cudf.RmmByteSize.format;

import java.util.List;
import java.util.function.Function;
import rmmrs.cli.log.Allocation;
import rmmrs.cli.log.LogStream;
import rmmrs.cli.log.Refusal;
import rmmrs.cli.log.Refusal.Outcome;
import rmmrs.cli.log.Text;
import rmmrs.cli.report.Cause.Holder;

/** Lays a {@link Cause} out at the top of a log's page. */
final class CauseSection {
  /** Few enough to leave the plot near the top. */
  private static final int ROWS = 5;

  private final Html html;
  private final Cause cause;

  private CauseSection(Html html, Cause cause) {
    this.html = html;
    this.cause = cause;
  }

  static void draw(Html html, Analysis analysis) {
    Cause cause = analysis.cause;
    html.add("<div class=\"cause%s\">\n<h2>%s</h2>\n", cause.refusal.servedBy == null ? " unserved" : "",
        cause.verdict());
    html.add("<p>Asked for: %s. %s.</p>\n", cause.request(), cause.afterwards());
    html.add("<p>Live then: %s. Refused in all: %s.</p>\n", cause.liveThen(), analysis.refusals.sentence());
    CauseSection section = new CauseSection(html, cause);
    html.add("<div class=\"pair\">\n");
    if (cause.live.allocations > 0) {
      section.holders("Thread", cause.threads, String::valueOf);
      section.holders("Stream", cause.streams, LogStream::name);
      section.blocks("Largest blocks", cause.live.largest);
      section.blocks("Oldest blocks", cause.oldest);
    }
    html.add("</div>\n");
    if (analysis.neverServed.size() > 1) {
      section.neverServed(analysis.neverServed);
    }
    html.add("</div>\n");
  }

  private <K> void holders(String noun, List<Holder<K>> holders, Function<K, String> name) {
    start(noun + "s that held it" + shown(holders.size()), noun, "Live", "Share", "Allocations");
    holders.stream().limit(ROWS).forEach(holder -> html.row("td", name.apply(holder.key), format(holder.bytes),
        Text.format("%.1f%%", 100.0 * holder.bytes / cause.live.bytes), Text.count(holder.allocations)));
    end();
  }

  private void blocks(String title, List<Allocation> blocks) {
    start(title, "Thread", "Stream", "Size", "Age", "Line");
    blocks.stream().limit(ROWS).forEach(block -> html.row("td", block.thread, Text.hex(block.stream.handle),
        format(block.size), Text.time(cause.refusal.lastAttempt.micros - block.micros), block.line));
    end();
  }

  private void neverServed(List<Refusal> refusals) {
    start("Never served" + shown(refusals.size()),
        "Thread", "Stream", "Asked for", "Live then", "Attempts", "Time", "Line", "The thread then");
    refusals.stream().limit(ROWS).forEach(refusal -> {
      Allocation last = refusal.lastAttempt;
      html.row("td", last.thread, Text.hex(last.stream.handle), format(last.size), format(refusal.liveBytes),
          Text.count(refusal.attempts), Text.time(last.micros), last.line,
          refusal.outcome() == Outcome.THREAD_STOPPED ? "stopped" : "went on");
    });
    end();
  }

  private static String shown(int rows) {
    return rows > ROWS ? " (" + ROWS + " of " + Text.count(rows) + ")" : "";
  }

  private void start(String title, Object... headings) {
    html.add("<section>\n<h3>%s</h3>\n<table>\n", title).row("th", headings);
  }

  private void end() {
    html.add("</table>\n</section>\n");
  }
}
