package rmmrs.cli.log;

import ai.rapids.cudf.RmmByteSize;
import java.util.Locale;

/** Figures and quotations for people, the same in every locale. */
public final class Text {
  private static final int LONGEST_QUOTATION = 80;

  private Text() {}

  public static String format(String pattern, Object... values) {
    return String.format(Locale.ROOT, pattern, values);
  }

  public static String count(long count) {
    return format("%,d", count);
  }

  public static String count(long count, String noun) {
    return count(count) + " " + noun + (count == 1 ? "" : "s");
  }

  public static String exactBytes(long bytes) {
    return RmmByteSize.format(bytes) + (bytes < 1024 ? "" : " (" + bytes + " bytes)");
  }

  public static String duration(double seconds) {
    return seconds < 1 ? format("%.2f ms", seconds * 1e3) : format("%,.3f s", seconds);
  }

  public static String time(long micros) {
    return duration(micros / 1e6);
  }

  public static String hex(long value) {
    return "0x" + Long.toHexString(value);
  }

  /** Keeps a file's control characters away from the terminal. */
  public static String printable(String text) {
    return text.replaceAll("[\\p{Cc}\\p{Cf}]", " ");
  }

  static String excerpt(String text) {
    return printable(text.length() > LONGEST_QUOTATION ? text.substring(0, LONGEST_QUOTATION) + "..." : text);
  }

  static String quote(String text) {
    return "'" + excerpt(text) + "'";
  }
}
