package rmmrs.cli;

import ai.rapids.cudf.RmmByteSize;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import rmmrs.cli.log.FileFailure;
import rmmrs.cli.log.Json;
import rmmrs.cli.log.LogFile;
import rmmrs.cli.log.LogReader;
import rmmrs.cli.log.LogSummary;
import rmmrs.cli.log.Text;

/** Runs a {@link PoolSearch} in which each attempt is a {@link Replay}. */
@Command(name = "size", description = "Find the smallest pool that carries an allocation log to its end.")
final class SizeCommand implements Callable<Integer> {
  /** The host backend gets this many times the peak; untouched memory costs nothing. */
  private static final long HOST_HEADROOM = 4;
  private static final long LARGEST_HOST_CAPACITY = 4L << 40;
  /** A device cannot give a pool its last free byte. */
  private static final long RESERVED_SHARE = 100;

  @Parameters(paramLabel = "FILE", description = "An RMM CSV log, plain or gzipped.")
  private Path file;

  @Option(names = "--mode", paramLabel = "MODE",
      description = "POOL, ARENA, CUDA_ASYNC, CUDA_ASYNC_FABRIC. Default: POOL.")
  private Mode mode = Mode.POOL;

  @Mixin
  private Output output;

  private final List<Object> attempts = new ArrayList<>();

  @Override
  public Integer call() {
    if (!mode.pooled) {
      throw new CommandFailure(ExitCode.USAGE, mode + " has no pool to size");
    }
    LogFile log = new LogFile(file, output.err());
    LogSummary summary = log.survey(event -> { });
    output.describe(summary);
    if (summary.allocations == 0) {
      throw new FileFailure(file, "has no allocations to size a pool for");
    }
    long lowerBound = summary.alignedPeakBytes;
    Device device =
        Device.startWithRoomFor(Math.min(lowerBound, LARGEST_HOST_CAPACITY / HOST_HEADROOM) * HOST_HEADROOM);
    device.describeTo(output);
    long free = device.freeBytes();
    long upperBound = Math.max(free - free / RESERVED_SHARE, Math.min(free, lowerBound));
    OptionalLong found = PoolSearch.smallest(lowerBound, upperBound, size -> attempt(log, size));

    output.json("mode", mode.name(), "poolBytes", null, "ratio", null, "attempts", attempts);
    output.line("Mode", mode.name());
    if (found.isPresent()) {
      double ratio = found.getAsLong() / (double) summary.peakBytes;
      output.json("poolBytes", found.getAsLong(), "ratio", ratio);
      output.line("Smallest pool", Text.exactBytes(found.getAsLong()));
      output.line("Ratio to peak", Text.format("%.3f", ratio));
    } else {
      output.line("Smallest pool", "none");
      output.err().println("rmm-rs: no pool carries the log; " + device.describeRoom());
    }
    output.line("Attempts", Text.count(attempts.size()));
    output.print();
    return found.isPresent() ? ExitCode.SUCCESS : ExitCode.DID_NOT_FIT;
  }

  private boolean attempt(LogFile log, long poolBytes) {
    String activity = "Trying " + RmmByteSize.format(poolBytes);
    boolean carried = false;
    String outcome;
    try (LogReader reader = log.open(activity); Replay replay = new Replay(mode, poolBytes)) {
      carried = replay.carries(reader);
      outcome = carried ? "carries the log" : "fails at line " + replay.firstFailure.line;
    } catch (OutOfMemoryError e) {
      if (!Device.isFull(e)) {
        throw e;
      }
      outcome = "the device has no room for it";
    }
    output.err().println("Tried " + Text.exactBytes(poolBytes) + ": " + outcome);
    attempts.add(Json.object("poolBytes", poolBytes, "carried", carried));
    return carried;
  }
}
