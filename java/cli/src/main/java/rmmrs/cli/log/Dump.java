package rmmrs.cli.log;

import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.ObjLongConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Reads who held the memory, as collapsed stacks: frames with semicolons between them, a space, and the bytes. */
public final class Dump {
  private static final Pattern STACK = Pattern.compile("(?s)(.*\\S)\\s(\\d{1,18})");
  private static final Pattern USE = Pattern.compile("(?s)\\[(plain|pinned in use|spillable|native)][;\\s].*");

  private final Path file;
  private final Progress progress;

  public Dump(Path file, PrintWriter err) {
    this.file = file;
    progress = new Progress(err, "Reading", System::nanoTime);
  }

  /** Tells a dump from a log by its first line. One without any has only its name to go by. */
  public boolean isDump() {
    if (!Files.isRegularFile(file)) {
      return false;
    }
    try (LogLines lines = new LogLines(file, progress)) {
      String first = nextText(lines);
      return first != null ? USE.matcher(first).matches()
          : file.getFileName().toString().toLowerCase(Locale.ROOT).contains(".collapsed");
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    }
  }

  /** Gives each stack, outermost frame first, with its bytes. */
  public void read(ObjLongConsumer<List<String>> stacks) {
    try (LogLines lines = new LogLines(file, progress)) {
      long total = 0;
      for (String line = nextText(lines); line != null; line = nextText(lines)) {
        Matcher stack = STACK.matcher(line);
        if (!stack.matches()) {
          throw FileFailure.atLine(file, lines.number(), Text.quote(line) + " does not end in a number of bytes");
        }
        long bytes = Long.parseLong(stack.group(2));
        total += bytes;
        if (total < 0) {
          throw FileFailure.atLine(file, lines.number(), "the bytes add up to more than 8 EiB");
        }
        stacks.accept(Arrays.asList(stack.group(1).split(";", -1)), bytes);
      }
      if (lines.gzipCutOff()) {
        throw new FileFailure(file, "the gzip data is cut off");
      }
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    }
  }

  private static String nextText(LogLines lines) throws IOException {
    String line = lines.next();
    while (line != null && line.trim().isEmpty()) {
      line = lines.next();
    }
    return line == null ? null : line.trim();
  }
}
