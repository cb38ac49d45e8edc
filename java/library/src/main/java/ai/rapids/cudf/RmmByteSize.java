package ai.rapids.cudf;

import java.math.BigDecimal;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import rmmrs.internal.Values;

/** Sizes as people write them. */
public final class RmmByteSize {
  /** Pools consume memory in multiples of this. */
  static final long ALIGNMENT = 256;
  private static final String PREFIXES = "KMGTPE";
  private static final Pattern SIZE =
      Pattern.compile("(\\d+(?:\\.\\d+)?)\\s*(?:B|([KMGTPE])(B|IB|I)?)?");

  private RmmByteSize() {}

  /**
   * Reads a size such as {@code 4096}, {@code 24GiB} or {@code 1.5 GB}, in any letter case. {@code KiB} to
   * {@code EiB} are powers of 1,024, and so is a bare letter, as in {@code -Xmx4g}. {@code KB} to {@code EB}
   * are powers of 1,000. A fraction of a byte is dropped.
   *
   * @throws IllegalArgumentException if the text is not a size, or the size does not fit a {@code long}
   */
  public static long parse(String text) {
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

  static long checked(long size) {
    if (size < 0) {
      throw new IllegalArgumentException("The size must not be negative, but is " + size);
    }
    return size;
  }

  /** Writes a size for reading, rounded: {@code 512 B}, {@code 1.50 GiB}. */
  public static String format(long bytes) {
    return Values.formatSize(bytes);
  }
}
