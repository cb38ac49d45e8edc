package rmmrs.internal.holders;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;

import java.io.IOException;
import java.io.OutputStreamWriter;
import java.io.Writer;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.StringJoiner;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import rmmrs.internal.sites.CallSite;

/** Writes holders as collapsed stacks. A file is whole, or it is not there. */
public final class Dumps {
  private static final AtomicInteger FAILURES = new AtomicInteger();

  private Dumps() {}

  /** Writes a failure's files, and returns the path to name. */
  private interface Writing {
    Path run(String stem) throws IOException;
  }

  /**
   * Makes a failure's own folder, and returns the line for its error, which says what became of that.
   *
   * @param peak null for no such file
   */
  public static String inOwnFolder(Path folder, int limit, String failure, Holders live, Holders peak) {
    return atFailure(folder, limit, stem -> {
      // Executors may share the folder, so the file system makes the name unique.
      Path own = Files.createTempDirectory(folder, stem);
      try {
        replace(own.resolve("live.collapsed"), live, failure);
        if (peak != null) {
          replace(own.resolve("peak.collapsed"), peak, null);
        }
        return own;
      } catch (IOException | VirtualMachineError e) {
        Files.deleteIfExists(own.resolve("live.collapsed"));
        Files.delete(own);
        throw e;
      }
    });
  }

  /** The same with one file, in a folder that no other process writes dumps to. */
  public static String asOneFile(Path folder, int limit, String failure, Holders live) {
    return atFailure(folder, limit, stem -> {
      Path file = folder.resolve(stem + ThreadLocalRandom.current().nextInt(Integer.MAX_VALUE) + ".collapsed");
      replace(file, live, failure);
      return file;
    });
  }

  private static String atFailure(Path folder, int limit, Writing writing) {
    if (FAILURES.getAndUpdate(count -> count < limit ? count + 1 : count) >= limit) {
      return "\nNo dump was written, since this process has reached its limit of " + limit + ".";
    }
    try {
      Files.createDirectories(folder);
      String time = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmss'Z'").withZone(ZoneOffset.UTC).format(Instant.now());
      return "\nDumps: " + writing.run("rmm-" + time + "-");
    } catch (IOException | SecurityException | VirtualMachineError e) {
      FAILURES.decrementAndGet();
      return "\nNo dump could be written to " + folder + ": " + e;
    }
  }

  static String text(Holders holders) {
    return lines(holders).sorted().collect(Collectors.joining());
  }

  /** A rename would replace a link, a pipe or a device, and needs a folder that may be written. */
  static void replace(Path file, Holders holders, String failure) throws IOException {
    boolean exists = Files.exists(file, NOFOLLOW_LINKS);
    if (exists && !(Files.isRegularFile(file, NOFOLLOW_LINKS) && Files.isWritable(file.toAbsolutePath().getParent()))) {
      write(file, holders, failure);
      return;
    }
    Path part = file.resolveSibling(".rmm-" + Long.toHexString(ThreadLocalRandom.current().nextLong()) + ".part");
    try {
      if (exists) {
        Files.setPosixFilePermissions(Files.createFile(part), Files.getPosixFilePermissions(file));
      }
      write(part, holders, failure);
      Files.move(part, file, StandardCopyOption.ATOMIC_MOVE);
    } finally {
      Files.deleteIfExists(part);
    }
  }

  /** The header lets a reader tell that lines are missing. It is a stack of no bytes, which other tools pass over. */
  private static void write(Path file, Holders holders, String failure) throws IOException {
    int count = holders.shares.size() + (holders.nativeBytes > 0 ? 1 : 0);
    try (Writer out = new OutputStreamWriter(Files.newOutputStream(file), StandardCharsets.UTF_8)) {
      out.write(label(new StringJoiner(";").add("[plain];[dump of " + count + " lines]"), "failure", failure) + " 0\n");
      for (String line : (Iterable<String>) lines(holders)::iterator) {
        out.write(line);
      }
    }
  }

  /** One at a time, since together they may not fit the heap. */
  private static Stream<String> lines(Holders holders) {
    return Stream.concat(holders.shares.stream().map(share -> stackOf(share) + " " + share.bytes + "\n"),
        holders.nativeBytes > 0 ? Stream.of("[native] " + holders.nativeBytes + "\n") : Stream.empty());
  }

  private static String stackOf(Share share) {
    StringJoiner stack = new StringJoiner(";").add("[" + share.use.label + "]");
    label(stack, "operator", HolderText.operatorOf(share));
    if (share.site == null || share.site.frames().isEmpty()) {
      stack.add("[no call site]");
    } else {
      if (share.site.isTruncated) {
        stack.add("[truncated]");
      }
      List<StackTraceElement> frames = share.site.frames();
      for (int depth = frames.size() - 1; depth >= 0; depth--) {
        stack.add(oneFrame(CallSite.format(frames.get(depth))));
      }
    }
    label(stack, "stage", share.stage);
    label(stack, "task", share.task);
    label(stack, "thread", share.thread);
    return (share.isEstimate ? stack.add("[estimated]") : stack).toString();
  }

  private static StringJoiner label(StringJoiner stack, String kind, String name) {
    return name == null ? stack : stack.add("[" + kind + ": " + oneFrame(name) + "]");
  }

  /** The format has no escape for its separator. */
  private static String oneFrame(String name) {
    return HolderText.oneLine(name).replace(';', ',');
  }
}
