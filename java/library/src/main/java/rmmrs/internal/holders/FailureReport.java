package rmmrs.internal.holders;

import java.nio.file.Path;
import java.util.List;
import java.util.concurrent.TimeUnit;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.Settings;

/**
 * Who held the memory when an allocation failed for good. Finding that out takes a look at every buffer, so a program
 * that catches failures in a loop gets the last answer again, with its age, until much has changed.
 */
public final class FailureReport {
  /** Some hundred times what a report takes. One is used again for that long, so reports get little of the time. */
  private static final long LIFE = TimeUnit.MILLISECONDS.toNanos(20);
  private static final long LIFE_PER_BUFFER = TimeUnit.MICROSECONDS.toNanos(50);
  /** Reports in a row are fresh until their lives add up to this, which is 32 of a few buffers or one of many. */
  private static final long BURST = 32 * LIFE;
  /** A change of one part in this many is much. */
  private static final int PARTS = 16;
  /** This many more in a row are fresh if many bytes have changed. Later ones then have one part of their life. */
  private static final int CHANGES = 3;

  private final String text;
  private final long madeAt;
  private final long life;
  private final long liveBytes;
  private final long capturedBytes;
  private final long buffersMade;
  /** The lives of the reports that have followed each other closely, up to this one. */
  private final long livesInARow;

  private FailureReport(String message, HeldMemory source, List<Holding> rolledBack, FailureReport previous) {
    PeakHolders peak = source.peakHolders();
    liveBytes = peak == null ? 0 : peak.liveBytes.getAsLong();
    capturedBytes = peak == null ? 0 : peak.capturedBytes.sum();
    buffersMade = source.buffersMade();
    Holders holders = source.takeCensus(true).addUp(rolledBack);
    if (peak != null) {
      peak.offer(holders);
    }
    text = holders + dump(message, holders, peak);
    life = LIFE + LIFE_PER_BUFFER * holders.shares.stream().mapToLong(share -> share.buffers).sum();
    madeAt = System.nanoTime();
    livesInARow = life + (previous != null && madeAt - previous.madeAt < 2 * previous.life ? previous.livesInARow : 0);
  }

  /** Returns the message followed by the holders, or by the reason why there are none. */
  public static String explain(String message, long requestedBytes, HeldMemory source, List<Holding> rolledBack) {
    try {
      String holders = describeHolders(message, source, rolledBack);
      FlightEvents.record(FlightEvents.Kind.FAILURE, requestedBytes, message, holders);
      return message + "\n" + holders;
    } catch (VirtualMachineError | LinkageError heapOrStackFull) {
      try {
        return message.concat("\nThe holders are not listed, since the Java heap or the thread's stack is full too.");
      } catch (VirtualMachineError evenForThat) {
        return message;
      }
    }
  }

  private static String describeHolders(String message, HeldMemory source, List<Holding> rolledBack) {
    FailureReport last = source.lastFailure;
    if (last == null || !last.stillServes(source)) {
      // Threads that fail together would each need the time and the heap.
      synchronized (source.reporting) {
        last = source.lastFailure;
        if (last == null || !last.stillServes(source)) {
          source.lastFailure = new FailureReport(message, source, rolledBack, last);
          return source.lastFailure.text;
        }
      }
    }
    return last.text + "\nThese holders are those of a failure "
        + TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - last.madeAt) + " ms earlier.";
  }

  private boolean stillServes(HeldMemory source) {
    long age = System.nanoTime() - madeAt;
    // A program that has made that many buffers has spent about as long on them as a census takes.
    if (livesInARow < BURST || age >= life || source.buffersMade() - buffersMade > (life / LIFE_PER_BUFFER) / PARTS) {
      return false;
    }
    PeakHolders peak = source.peakHolders();
    long changedBytes = peak == null ? 0
        : Math.max(Math.abs(peak.liveBytes.getAsLong() - liveBytes), peak.capturedBytes.sum() - capturedBytes);
    return changedBytes <= liveBytes / PARTS || livesInARow > BURST + CHANGES * life && age < life / PARTS;
  }

  /** Returns the line that says what became of the dump, if one is wanted. */
  private static String dump(String message, Holders live, PeakHolders peak) {
    try {
      Path folder = Settings.dumpDirectory();
      return folder == null ? ""
          : Dumps.inOwnFolder(folder, Settings.dumpLimit(), message, live, peak == null ? live : peak.including(live));
    } catch (IllegalArgumentException | SecurityException e) {
      return "\nNo dump was written: " + e.getMessage();
    }
  }
}
