package rmmrs.cli.log;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads a log's numbers in any spelling that has lost no digit. */
final class Numbers {
  private static final Pattern GROUPED = Pattern.compile(
      "([1-9]\\d{0,2}([.,' \u00a0\u202f\u2019])(?:\\d{2,3}\\2){0,8}\\d{3})(?:(?!\\2)[.,]0+)?");
  private static final Pattern ZERO_FRACTION = Pattern.compile("(\\d+)[.,]0+");
  private static final Pattern SCIENTIFIC = Pattern.compile("\\d{1,30}([.,]\\d{1,30})?[eE]\\+?\\d{1,2}");
  private static final Pattern AMBIGUOUS = Pattern.compile("[1-9]\\d{0,2}[.,]000");
  private static final Pattern NULL = Pattern.compile("(?i)\\(nil\\)|nil|null|nullptr|0[.,]0+");

  private Numbers() {}

  /** Reads a whole, unsigned number. The separator tells whether a comma can be a decimal mark. */
  static long whole(String name, String text, char separator) {
    try {
      return Long.parseLong(isDigits(text) ? text : digits(name, text, separator));
    } catch (NumberFormatException e) {
      throw bad(name, text, "is too large");
    }
  }

  /** The same, but reads what is beyond a {@code long} as the largest. */
  static long saturated(String name, String text, char separator) {
    BigInteger value = new BigInteger(isDigits(text) ? text : digits(name, text, separator));
    if (value.bitLength() > Long.SIZE) {
      throw bad(name, text, "is too large");
    }
    return value.bitLength() < Long.SIZE ? value.longValue() : Long.MAX_VALUE;
  }

  /** Reads a pointer or a stream handle. */
  static long handle(String name, String text) {
    boolean prefixed = text.regionMatches(true, 0, "0x", 0, 2);
    if (!prefixed && NULL.matcher(text).matches()) {
      return 0;
    }
    try {
      return Long.parseUnsignedLong(prefixed ? text.substring(2) : text, 16);
    } catch (NumberFormatException e) {
      throw bad(name, text, "is not a hexadecimal number such as 0x7f2c40000000");
    }
  }

  static boolean isDigits(String text) {
    for (int i = 0; i < text.length(); i++) {
      if (text.charAt(i) < '0' || text.charAt(i) > '9') {
        return false;
      }
    }
    return !text.isEmpty();
  }

  private static String digits(String name, String text, char separator) {
    if (AMBIGUOUS.matcher(text).matches() && !(separator == ',' && text.contains(","))) {
      throw bad(name, text, "may have decimals or a thousands mark; save the column as plain digits");
    }
    Matcher match = GROUPED.matcher(text);
    if (match.matches() || match.usePattern(ZERO_FRACTION).matches()) {
      return match.group(1).replaceAll("\\D", "");
    }
    if (SCIENTIFIC.matcher(text).matches()) {
      BigDecimal value = new BigDecimal(text.replace(',', '.'));
      if (value.scale() < 0) {
        throw bad(name, text, "has been rounded, as spreadsheets do; use the original log, or save the column "
            + "as plain digits");
      }
      if (value.stripTrailingZeros().scale() <= 0) {
        return value.toBigInteger().toString();
      }
    }
    throw bad(name, text, "is not a whole number of 0 or more");
  }

  private static BadField bad(String name, String text, String problem) {
    return new BadField("the " + name + (text.isEmpty() ? " is missing" : " " + Text.quote(text) + " " + problem));
  }
}
