package rmmrs.cli.report;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.Scanner;
import rmmrs.cli.log.Text;

/** Builds a page. Markup comes only from the patterns, and every value put into one is escaped. */
final class Html {
  private final StringBuilder page = new StringBuilder();

  /** Starts a page that can run no script and load nothing. */
  Html begin(String fileName, String kind) {
    add("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
        + "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
        + "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n");
    add("<title>%s: %s</title>\n<style>\n", fileName, kind.toLowerCase(Locale.ROOT));
    try (Scanner style = new Scanner(Html.class.getResourceAsStream("report.css"), "UTF-8")) {
      add(style.useDelimiter("\\A").next());
    }
    return add("</style>\n</head>\n<body>\n<p class=\"kicker\">%s</p>\n<h1>%s</h1>\n", kind, fileName);
  }

  /** Lists what the reader skipped or assumed, if anything. */
  void notes(String title, List<String> sentences) {
    if (!sentences.isEmpty()) {
      add("<aside><b>%s</b><ul>\n", title);
      sentences.forEach(sentence -> add("<li>%s</li>\n", sentence));
      add("</ul></aside>\n");
    }
  }

  /** The tag is th or td. */
  Html row(String tag, Object... cells) {
    add("<tr>");
    Arrays.stream(cells).forEach(cell -> add("<%s>%s</%1$s>", tag, cell));
    return add("</tr>\n");
  }

  String end() {
    return add("</body>\n</html>\n").page.toString();
  }

  Html add(String pattern, Object... values) {
    Object[] escaped = values.clone();
    for (int i = 0; i < escaped.length; i++) {
      escaped[i] = escaped[i] instanceof Number ? escaped[i] : escape(String.valueOf(escaped[i]));
    }
    page.append(values.length == 0 ? pattern : Text.format(pattern, escaped));
    return this;
  }

  private static String escape(String text) {
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\"", "&quot;")
        .replace("'", "&#39;");
  }
}
