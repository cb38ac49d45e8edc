package rmmrs.internal;

import java.math.BigDecimal;
import java.net.URI;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.Arrays;
import java.util.Locale;
import java.util.function.Function;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads and writes values. It stands apart from {@link Settings}, whose first use fixes some for good. */
public final class Values {
  private static final String PREFIXES = "KMGTPE";
  private static final Pattern SIZE =
      Pattern.compile("(\\d+(?:\\.\\d+)?)\\s*(?:B|([KMGTPE])(B|IB|I)?)?");

  private Values() {}

  /** Reads a setting's text, and names the setting if that is wrong. */
  public static <T> T read(String name, String text, Function<String, T> parse) {
    try {
      return parse.apply(text.trim());
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(name + " is '" + text + "': " + e.getMessage(), e);
    }
  }

  /** Reads a boolean by the same rule as the native library. */
  public static boolean flag(String text) {
    String value = choice(text, "true", "false", "1", "0");
    return value.equals("true") || value.equals("1");
  }

  /** Returns the option that is the text in any letter case. */
  public static String choice(String text, String... options) {
    return Arrays.stream(options).filter(text::equalsIgnoreCase).findFirst()
        .orElseThrow(() -> new IllegalArgumentException("it must be one of: " + String.join(", ", options)));
  }

  /** Reads which call sites to capture. */
  public static String callSites(String text) {
    return choice(text, "off", "sampled", "all");
  }

  /** Reads a number that is not negative. */
  public static int count(String text) {
    if (!text.matches("\\d{1,9}")) {
      throw new IllegalArgumentException("it must be a whole number from 0 to 999999999");
    }
    return Integer.parseInt(text);
  }

  /** Reads a delay by the same rule as the native library. {@code never} is {@link Long#MAX_VALUE}. */
  public static long delayMillis(String text) {
    Matcher delay = Pattern.compile("(?i)(\\d+\\.?\\d*|\\.\\d+)\\s*(ms|s|m|min|h)").matcher(text);
    if (delay.matches()) {
      int unit = Arrays.asList("ms", "s", "m", "min", "h").indexOf(delay.group(2).toLowerCase(Locale.ROOT));
      double millis = Double.parseDouble(delay.group(1)) * new double[] {1, 1e3, 6e4, 6e4, 36e5}[unit];
      if (millis < 1e12) {
        return Math.round(millis);
      }
    } else if (text.equalsIgnoreCase("never")) {
      return Long.MAX_VALUE;
    }
    throw new IllegalArgumentException("'" + text + "' is not a delay; write a number and one of ms, s, min, h, as in "
        + "30s, or write never");
  }

  /** Reads a size by the same rule as the native library. */
  public static long sizeBytes(String text) {
    Matcher match = SIZE.matcher(String.valueOf(text).trim().toUpperCase(Locale.ROOT));
    if (!match.matches() || match.group(2) == null && match.group(1).contains(".")) {
      throw new IllegalArgumentException("'" + text + "' is not a size; write bytes, as in 1048576, or a "
          + "number and one of KiB, MiB, GiB, TiB, KB, MB, GB, TB, as in 1.5GiB");
    }
    int power = match.group(2) == null ? 0 : PREFIXES.indexOf(match.group(2)) + 1;
    BigDecimal unit = BigDecimal.valueOf("B".equals(match.group(3)) ? 1000 : 1024).pow(power);
    try {
      return new BigDecimal(match.group(1)).multiply(unit).toBigInteger().longValueExact();
    } catch (ArithmeticException e) {
      throw new IllegalArgumentException("'" + text + "' is too large a size; the limit is under 8EiB", e);
    }
  }

  /** Reads a boolean or a size as the most host memory for overflow: 0 for none, and -1 for the process's budget. */
  public static long overflowBytes(String text) {
    try {
      return text.matches("(?i)true|false|1|0") ? flag(text) ? -1 : 0 : sizeBytes(text);
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException("it must be true, false or a size, and " + e.getMessage(), e);
    }
  }

  /** Reads a path or a {@code file:} URL. Any other URL would silently become a relative folder. */
  public static Path folder(String text) {
    if (text.startsWith("file:")) {
      return Paths.get(URI.create(text));
    } else if (text.matches("(?s)[a-zA-Z][\\w+.-]+:/.*|~(/.*)?")) {
      throw new IllegalArgumentException("it must be the path of a local folder, without a scheme or a ~");
    }
    return Paths.get(text);
  }

  /** Writes a size for reading, rounded. */
  public static String formatSize(long bytes) {
    if (bytes < 1024) {
      return bytes + " B";
    }
    int power = (63 - Long.numberOfLeadingZeros(bytes)) / 10;
    double scaled = bytes / (double) (1L << 10 * power);
    return String.format(Locale.ROOT, "%.2f %siB", scaled, "KMGTPE".charAt(power - 1));
  }
}
