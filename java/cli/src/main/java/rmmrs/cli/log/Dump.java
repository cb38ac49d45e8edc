package rmmrs.cli.log;

import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.LinkedHashSet;
import java.util.Locale;
import java.util.Set;
import java.util.function.Consumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import rmmrs.cli.log.Notes.Kind;

/** Reads who held the memory, from a dump of this library's or from any profiler's collapsed stacks. */
public final class Dump {
  /** Dumps of version 1 have none. It may be anywhere in a file that was sorted or joined to another. */
  private static final Pattern HEADER =
      Pattern.compile("(?s)\\[plain];\\[dump of (\\d{1,9}) lines](?:;\\[failure: (.*)])?\\s+0$");
  private static final int LINES_TO_RECOGNISE = 100;

  public final Notes notes = new Notes();
  /** The failures that it was written at: one at most, unless dumps were joined. */
  public final Set<String> failures = new LinkedHashSet<>();

  private final Path file;
  private final Progress progress;
  private long headers;
  private long missingLines;
  private boolean hasUses;

  public Dump(Path file, PrintWriter err) {
    this.file = file;
    progress = new Progress(err, "Reading", System::nanoTime);
  }

  /** Tells stacks from a log, and from a process's output in which a few lines happen to end in a number. */
  public boolean isDump() {
    if (!Files.isRegularFile(file)) {
      return false;
    }
    try (LogLines lines = new LogLines(file, progress)) {
      int seen = 0;
      int stacks = 0;
      for (String line; seen < LINES_TO_RECOGNISE && (line = nextText(lines)) != null; seen++) {
        if (seen == 0 && Stack.startsWithUse(line.trim())) {
          return true;
        }
        if (RowReader.belongsToLog(line) || DebugLog.hasLine(line)) {
          return false;
        }
        stacks += Stack.parse(line) != null && (line.contains(";") || line.trim().matches("\\S+\\s+\\S+")) ? 1 : 0;
      }
      return stacks > 0 && 2 * stacks >= seen
          || file.getFileName().toString().toLowerCase(Locale.ROOT).matches(".*\\.(collapsed|folded).*");
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    }
  }

  public void read(Consumer<Stack> stacks) {
    try (LogLines lines = new LogLines(file, progress)) {
      long total = 0;
      for (String line = nextText(lines); line != null; line = nextText(lines)) {
        Stack stack = readHeader(line, lines.number()) ? null : readStack(line, lines);
        if (stack != null) {
          total += stack.bytes;
          if (total < 0) {
            throw FileFailure.atLine(file, lines.number(), "the bytes add up to more than 8 EiB");
          }
          missingLines--;
          stacks.accept(stack);
        }
      }
      if (missingLines > 0) {
        notes.add(Kind.MISSING_LINES, lines.number(), Text.count(missingLines, "line") + " missing");
      }
      if (lines.gzipCutOff()) {
        notes.add(Kind.CUT_GZIP, lines.number(), "");
      }
    } catch (IOException e) {
      throw FileFailure.ofIo(file, "read", e);
    }
  }

  /** Whether bytes are known to be left out. */
  public boolean isCutOff() {
    return notes.has(Kind.CUT_LINE) || notes.has(Kind.MISSING_LINES) || notes.has(Kind.CUT_GZIP);
  }

  private boolean readHeader(String line, long number) {
    String text = line.trim();
    Matcher header = HEADER.matcher(text);
    if (!header.find()) {
      return false;
    }
    // Text in front of it is the end of a dump that was cut inside a line, unless grep put a file's name there.
    if (header.start() > 0 && text.charAt(header.start() - 1) != ':') {
      notes.add(Kind.CUT_LINE, number, text.substring(0, header.start()));
    }
    if (headers++ > 0) {
      notes.add(Kind.JOINED_DUMPS, number, "");
    }
    missingLines += Long.parseLong(header.group(1));
    if (header.group(2) != null) {
      failures.add(header.group(2));
    }
    return true;
  }

  /** Returns null for a last line that is cut off. */
  private Stack readStack(String line, LogLines lines) throws IOException {
    long number = lines.number();
    Stack stack = Stack.parse(line);
    if (stack == null && nextText(lines) != null) {
      throw FileFailure.atLine(file, number, Text.quote(line) + " does not end in a number of bytes");
    }
    hasUses |= stack != null && stack.hasUse;
    // This library ends every line, but other profilers may leave the last one open.
    if (stack == null || !lines.ended() && (hasUses || headers > 0 || lines.gzipCutOff())) {
      notes.add(Kind.CUT_LINE, number, line);
      return null;
    }
    if (!lines.ended()) {
      notes.add(Kind.OPEN_LINE, number, line);
    }
    return stack;
  }

  /** Skips empty lines, and the comments that some profilers write. */
  private static String nextText(LogLines lines) throws IOException {
    String line = lines.next();
    while (line != null && (line.trim().isEmpty() || line.startsWith("#") && !line.matches(".*;.*\\s\\d+"))) {
      line = lines.next();
    }
    return line;
  }
}
