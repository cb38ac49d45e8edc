package rmmrs.cli;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.RmmByteSize;
import java.util.function.Function;
import rmmrs.cli.log.LogFile;
import rmmrs.cli.log.LogReader;
import rmmrs.cli.log.Text;

/** Replays one log on this library's pool and on the driver's, and sets their figures side by side. */
final class Comparison {
  final Replay ours;
  final Replay drivers;
  final long oursHeldBytes;
  final long driversHeldBytes;

  /** Throws {@link OutOfMemoryError} if the device has no room for a pool. */
  Comparison(LogFile log, long poolBytes) {
    // These come first because they also warm the JIT up, which would otherwise slow only the first pool timed.
    oursHeldBytes = heldBytes(log, Mode.POOL, poolBytes);
    driversHeldBytes = heldBytes(log, Mode.CUDA_ASYNC, poolBytes);
    ours = timed(log, Mode.POOL, poolBytes);
    drivers = timed(log, Mode.CUDA_ASYNC, poolBytes);
  }

  void describeTo(Output output, Device device) {
    row(output, "", replay -> replay == ours ? "POOL"
        : device.isHost() ? "CUDA_ASYNC (simulated)" : "CUDA_ASYNC (the driver's)");
    row(output, "Failures", replay -> Text.count(replay.failures));
    row(output, "Allocator time", replay -> Text.duration(replay.allocatorNanos / 1e9));
    row(output, "Calls", replay -> Text.count(replay.calls));
    row(output, "Time per call",
        replay -> replay.calls == 0 ? "none" : Text.count(replay.allocatorNanos / replay.calls) + " ns");
    row(output, "Peak", replay -> RmmByteSize.format(replay.peakBytes));
    row(output, "Memory held", replay -> RmmByteSize.format(replay == ours ? oursHeldBytes : driversHeldBytes));
    if (ours.failures + drivers.failures > 0) {
      row(output, "First failure", replay -> replay.firstFailure == null ? "none" : "line " + replay.firstFailure.line);
    }
    if (device.isHost()) {
      output.line("Note", "The host backend only simulates the driver's pool, so these figures are not the driver's.");
    }
  }

  private void row(Output output, String label, Function<Replay, String> figure) {
    output.line(label, Text.format("%-16s%s", figure.apply(ours), figure.apply(drivers)));
  }

  /** A pool of a fixed size holds that size whatever the log does, so this one starts empty. */
  private static long heldBytes(LogFile log, Mode mode, long poolBytes) {
    long freeBytes = Cuda.memGetInfo().free;
    try (LogReader reader = log.open("Growing " + mode); Replay replay = Replay.onGrowingPool(mode, poolBytes)) {
      return replay.mostHeldBytes(reader, freeBytes);
    }
  }

  private static Replay timed(LogFile log, Mode mode, long poolBytes) {
    try (LogReader reader = log.open("Timing " + mode); Replay replay = new Replay(mode, poolBytes)) {
      replay.runToEnd(reader);
      return replay;
    }
  }
}
