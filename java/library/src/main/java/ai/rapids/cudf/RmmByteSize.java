package ai.rapids.cudf;

import rmmrs.internal.Values;

/** Sizes as people write them. */
public final class RmmByteSize {
  /** Pools consume memory in multiples of this. */
  static final long ALIGNMENT = 256;

  private RmmByteSize() {}

  /**
   * Reads a size such as {@code 4096}, {@code 24GiB} or {@code 1.5 GB}, in any letter case. {@code KiB} to
   * {@code EiB} are powers of 1,024, and so is a bare letter, as in {@code -Xmx4g}. {@code KB} to {@code EB}
   * are powers of 1,000. A fraction of a byte is dropped.
   *
   * @throws IllegalArgumentException if the text is not a size, or the size does not fit a {@code long}
   */
  public static long parse(String text) {
    return Values.sizeBytes(text);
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
