package rmmrs.cli.log;

import java.io.BufferedInputStream;
import java.io.Closeable;
import java.io.EOFException;
import java.io.FileInputStream;
import java.io.FilterInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.InputStreamReader;
import java.io.Reader;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import java.util.zip.GZIPInputStream;

/** The lines of a text file in any compression, encoding and line ending that logs come in. */
final class LogLines implements Closeable {
  static final int LONGEST_LINE = 1 << 20;
  private static final int BLOCK = 1 << 16;
  /** What grep and loggers write for a terminal. */
  private static final Pattern COLOUR = Pattern.compile("\\e\\[[\\d;]*[mK]");
  /** Formats that are not read, by their first bytes as Latin-1. */
  private static final String[][] OTHER_FORMATS = {
    {"PK\3\4", "a zip archive or a workbook; unpack it, or save it as CSV"},
    {"\u00d0\u00cf\21\u00e0", "a workbook; save it as CSV"},
    {"(\u00b5/\u00fd", "compressed with zstd; unpack it first"},
    {"\u00fd7zX", "compressed with xz; unpack it first"},
    {"BZh9", "compressed with bzip2; unpack it first"},
  };

  private final Path file;
  private final Progress progress;
  private final long fileBytes;
  private final InputStream raw;
  private final char[] block = new char[BLOCK];
  private final StringBuilder line = new StringBuilder();
  private Reader text;
  private int position;
  private int limit;
  private long bytesRead;
  private long number;
  private boolean afterCarriageReturn;
  private boolean ended;
  private boolean gzipCutOff;

  LogLines(Path file, Progress progress) throws IOException {
    this.file = file;
    this.progress = progress;
    fileBytes = Files.size(file);
    if (Files.isDirectory(file)) {
      throw new FileFailure(file, "is a folder, not a log");
    }
    // Unlike Files.newInputStream, this works on pipes.
    raw = new FileInputStream(file.toFile()) {
      @Override
      public int read(byte[] bytes, int offset, int length) throws IOException {
        int count = super.read(bytes, offset, length);
        bytesRead += Math.max(count, 0);
        return count;
      }
    };
  }

  /** Returns null at the end. */
  String next() throws IOException {
    line.setLength(0);
    while (position < limit || fill()) {
      if (afterCarriageReturn && block[position] == '\n') {
        position++;
      }
      afterCarriageReturn = false;
      int start = position;
      while (position < limit && block[position] != '\n' && block[position] != '\r') {
        position++;
      }
      line.append(block, start, position - start);
      if (line.length() > LONGEST_LINE) {
        throw FileFailure.atLine(file, number + 1,
            "longer than the limit of " + Text.count(LONGEST_LINE) + " characters");
      }
      if (position < limit) {
        afterCarriageReturn = block[position++] == '\r';
        return finishLine(true);
      }
    }
    return line.length() == 0 ? null : finishLine(false);
  }

  /** The number of the line last returned, from 1. */
  long number() {
    return number;
  }

  /** Whether the line last returned had a line end. */
  boolean ended() {
    return ended;
  }

  boolean gzipCutOff() {
    return gzipCutOff;
  }

  @Override
  public void close() throws IOException {
    (text == null ? raw : text).close();
  }

  private String finishLine(boolean withLineEnd) {
    number++;
    ended = withLineEnd;
    // Joined files have a byte-order mark at each seam.
    String content = line.substring(line.length() > 0 && line.charAt(0) == '\ufeff' ? 1 : 0);
    return content.indexOf('\33') < 0 ? content : COLOUR.matcher(content).replaceAll("");
  }

  private boolean fill() throws IOException {
    if (text == null) {
      text = decode(new BufferedInputStream(raw, BLOCK));
    }
    progress.update(number, bytesRead, fileBytes);
    position = 0;
    limit = Math.max(text.read(block), 0);
    return limit > 0;
  }

  private Reader decode(InputStream in) throws IOException {
    String start = peek(in);
    if (start.startsWith("\37\u008b")) {
      InputStream unpacked = new BufferedInputStream(gunzip(in), BLOCK);
      return new InputStreamReader(unpacked, charset(peek(unpacked)));
    }
    return new InputStreamReader(in, charset(start));
  }

  private Charset charset(String start) {
    for (String[] format : OTHER_FORMATS) {
      if (start.startsWith(format[0])) {
        throw new FileFailure(file, "is " + format[1]);
      }
    }
    if (start.startsWith("\u00ff\u00fe") || start.matches("(?s)[^\0]\0[^\0]\0")) {
      return StandardCharsets.UTF_16LE;
    }
    if (start.startsWith("\u00fe\u00ff") || start.matches("(?s)\0[^\0]\0[^\0]")) {
      return StandardCharsets.UTF_16BE;
    }
    return StandardCharsets.UTF_8;
  }

  /** Gives what there is of a cut-off archive. */
  private InputStream gunzip(InputStream packed) throws IOException {
    GZIPInputStream unpacked;
    try {
      unpacked = new GZIPInputStream(packed, BLOCK);
    } catch (EOFException e) {
      throw new FileFailure(file, "the gzip data is cut off before its first row");
    }
    return new FilterInputStream(unpacked) {
      @Override
      public int read(byte[] bytes, int offset, int length) throws IOException {
        try {
          return gzipCutOff ? -1 : in.read(bytes, offset, length);
        } catch (EOFException e) {
          gzipCutOff = true;
          return -1;
        }
      }
    };
  }

  private static String peek(InputStream in) throws IOException {
    StringBuilder start = new StringBuilder();
    in.mark(4);
    for (int next; start.length() < 4 && (next = in.read()) >= 0; ) {
      start.append((char) next);
    }
    in.reset();
    return start.toString();
  }
}
