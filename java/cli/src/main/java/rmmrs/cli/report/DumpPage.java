package rmmrs.cli.report;

import static ai.rapids.cudf.RmmByteSize.format;

import java.util.List;
import rmmrs.cli.log.Stack;
import rmmrs.cli.log.Text;
import rmmrs.cli.report.Profile.Node;

/** Lays a {@link Profile} out as one page that has no script and loads nothing. */
public final class DumpPage {
  private DumpPage() {}

  public static String render(String dumpName, Profile profile) {
    Html html = new Html().begin(dumpName, "Holders of device memory");
    profile.dump.failures.forEach(failure ->
        html.add("<div class=\"cause unserved\">\n<h2>Written at a failure</h2>\n<p>%s</p>\n</div>\n", failure));
    html.add("<dl>\n<div><dt>Live</dt><dd>%s</dd></div>\n", format(profile.root.bytes));
    profile.uses.forEach((use, node) -> {
      if (node.bytes > 0) {
        html.add("<div><dt><i class=\"b%d\"></i>%s</dt><dd>%s</dd></div>\n", Stack.USES.indexOf(use), capitalised(use),
            format(node.bytes));
      }
    });
    html.add("</dl>\n").notes("While reading the dump", profile.dump.notes.sentences());
    if (profile.root.bytes == 0) {
      return html.add("<section>\n<p>%s</p>\n</section>\n",
          profile.dump.isCutOff() ? "No whole line has any bytes." : "Nothing was live.").end();
    }
    html.add("<section>\n<h2>Flame graph</h2>\n<p>Callers are above what they call, and widths are bytes. Point at a "
        + "frame for its full name.%s</p>\n", profile.root.estimatedBytes == 0 ? ""
        : " A ~ marks bytes whose call site is partly estimated: " + format(profile.root.estimatedBytes) + " in all.");
    FlameGraph.draw(html, profile);
    html.add("</section>\n");
    table(html, "Call site", profile.sites.largestFirst(), profile.root.bytes);
    profile.labels.forEach((label, names) -> table(html, capitalised(label), names.largestFirst(), profile.root.bytes));
    return html.end();
  }

  private static String capitalised(String word) {
    return Character.toUpperCase(word.charAt(0)) + word.substring(1);
  }

  private static void table(Html html, String noun, List<Node> rows, long total) {
    if (rows.isEmpty()) {
      return;
    }
    html.add("<section>\n<h2>%ss</h2>\n", noun);
    if (rows.size() > Analysis.LISTED) {
      html.add("<p>The largest %d of %s:</p>\n", Analysis.LISTED, Text.count(rows.size()));
    }
    html.add("<table class=\"names\">\n<tr><th>%s</th><th>Live</th><th>Share</th></tr>\n", noun);
    rows.stream().limit(Analysis.LISTED).forEach(row -> html.add("<tr><td>%s</td><td>%s%s</td><td>%.1f%%</td></tr>\n",
        row.name, row.estimatedBytes > 0 ? "~" : "", format(row.bytes), 100.0 * row.bytes / total));
    html.add("</table>\n</section>\n");
  }
}
