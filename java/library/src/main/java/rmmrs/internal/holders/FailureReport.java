package rmmrs.internal.holders;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.time.ZoneOffset;
import java.time.format.DateTimeFormatter;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicInteger;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.Settings;

/**
 * Who held the memory when an allocation failed for good. Finding that out takes a look at every buffer, so a program
 * that catches failures by the hundred gets the last answer again, with its age.
 */
public final class FailureReport {
  /** A hundred times what a report takes. One is used again for that long, so reports get a hundredth of the time. */
  private static final long LIFE = TimeUnit.MILLISECONDS.toNanos(20);
  private static final long LIFE_PER_BUFFER = TimeUnit.MICROSECONDS.toNanos(50);
  /** This many in a row are always fresh. */
  private static final int BURST = 32;
  /** Once the live bytes have changed by one part in this many, a report has only such a part of its life. */
  private static final int PARTS = 16;

  private static final AtomicInteger DUMPS = new AtomicInteger();

  private final String text;
  private final long madeAt = System.nanoTime();
  private final long life;
  private final long liveBytes;
  /** How many reports have followed each other closely, up to this one. */
  private final int inARow;

  private FailureReport(HeldMemory source, List<Holding> rolledBack, FailureReport previous) {
    liveBytes = liveBytesOf(source);
    inARow = previous != null && madeAt - previous.madeAt < 2 * previous.life ? previous.inARow + 1 : 1;
    Holders holders = source.takeCensus().addUp(rolledBack, true);
    PeakHolders peak = source.peakHolders();
    text = holders + dump(holders, peak == null ? holders : peak.including(holders));
    life = LIFE + LIFE_PER_BUFFER * holders.shares.stream().mapToLong(share -> share.buffers).sum();
  }

  /** Returns the message followed by the holders, or alone if the heap has no room to work them out. */
  public static String explain(String message, long requestedBytes, HeldMemory source, List<Holding> rolledBack) {
    try {
      String holders = describeHolders(source, rolledBack);
      FlightEvents.record(FlightEvents.Kind.FAILURE, requestedBytes, message, holders);
      return message + "\n" + holders;
    } catch (VirtualMachineError | LinkageError heapOrStackFull) {
      return message;
    }
  }

  private static String describeHolders(HeldMemory source, List<Holding> rolledBack) {
    FailureReport last = source.lastFailure;
    long now = System.nanoTime();
    if (last != null && last.inARow >= BURST && last.stillServes(source, now)) {
      return last.text + "\nThese holders are those of a failure " + TimeUnit.NANOSECONDS.toMillis(now - last.madeAt)
          + " ms earlier.";
    }
    FailureReport fresh = new FailureReport(source, rolledBack, last);
    source.lastFailure = fresh;
    return fresh.text;
  }

  private boolean stillServes(HeldMemory source, long now) {
    long age = now - madeAt;
    return age < life / PARTS || age < life && Math.abs(liveBytesOf(source) - liveBytes) <= liveBytes / PARTS;
  }

  private static long liveBytesOf(HeldMemory source) {
    PeakHolders tracked = source.peakHolders();
    return tracked == null ? 0 : tracked.liveBytes.getAsLong();
  }

  /** Returns the line that says what became of the dump, if one is wanted. */
  private static String dump(Holders live, Holders peak) {
    try {
      Path folder = Settings.dumpDirectory();
      if (folder == null) {
        return "";
      }
      int limit = Settings.dumpLimit();
      int number = DUMPS.getAndUpdate(count -> count < limit ? count + 1 : count) + 1;
      if (number > limit) {
        return "\nNo dump was written, since this process has reached its limit of " + limit + ".";
      }
      try {
        return write(folder, live, peak);
      } catch (IOException e) {
        DUMPS.decrementAndGet();
        return "\nNo dump could be written to " + folder + ": " + e;
      }
    } catch (IllegalArgumentException | SecurityException e) {
      return "\nNo dump was written: " + e.getMessage();
    }
  }

  /** Executors may share the folder, so the file system makes the name unique. */
  private static String write(Path folder, Holders live, Holders peak) throws IOException {
    String time = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmss'Z'").withZone(ZoneOffset.UTC).format(Instant.now());
    Path own = Files.createTempDirectory(Files.createDirectories(folder), "rmm-" + time + "-");
    live.writeTo(own.resolve("live.collapsed"));
    peak.writeTo(own.resolve("peak.collapsed"));
    return "\nDumps: " + own;
  }
}
