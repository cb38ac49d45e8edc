package rmmrs.cli;

import ai.rapids.cudf.RmmByteSize;
import ai.rapids.cudf.RmmPoolSnapshot;
import java.nio.file.Path;
import java.util.concurrent.Callable;
import picocli.CommandLine.Command;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.Mixin;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.TypeConversionException;
import rmmrs.cli.log.Json;
import rmmrs.cli.log.LogFile;
import rmmrs.cli.log.LogReader;
import rmmrs.cli.log.Text;

/** Runs one {@link Replay} and prints its figures. */
@Command(name = "replay", description = "Replay an allocation log, and print its time, peak and failures.")
final class ReplayCommand implements Callable<Integer> {
  private static final class ByteSize implements ITypeConverter<Long> {
    @Override
    public Long convert(String text) {
      try {
        return RmmByteSize.parse(text);
      } catch (IllegalArgumentException e) {
        throw new TypeConversionException(e.getMessage());
      }
    }
  }

  @Parameters(paramLabel = "FILE", description = "An RMM CSV log, plain or gzipped.")
  private Path file;

  @Option(names = "--mode", paramLabel = "MODE", description = "${COMPLETION-CANDIDATES}. Default: POOL.")
  private Mode mode = Mode.POOL;

  @Option(names = "--pool-size", paramLabel = "SIZE", converter = ByteSize.class,
      description = "Bytes, or a size such as 1.5GiB. Default: nine tenths of the device's free memory.")
  private Long poolSize;

  @Mixin
  private Output output;

  @Override
  public Integer call() {
    if (poolSize != null && !mode.pooled) {
      throw new CommandFailure(ExitCode.USAGE, "--pool-size does not apply to " + mode + ", which has no pool");
    }
    try (LogReader log = new LogFile(file, output.err()).open("Replaying")) {
      Device device = Device.start();
      long poolBytes = poolSize != null ? poolSize : device.defaultPoolBytes();
      try (Replay replay = start(device, poolBytes)) {
        replay.runToEnd(log);
        output.describe(log.summary);
        device.describeTo(output);
        describe(replay, poolBytes);
        describeFailures(replay);
        describeRemaps(replay.pool);
        output.print();
        return replay.failures == 0 ? ExitCode.SUCCESS : ExitCode.DID_NOT_FIT;
      }
    }
  }

  private Replay start(Device device, long poolBytes) {
    try {
      return new Replay(mode, poolBytes);
    } catch (OutOfMemoryError e) {
      throw new CommandFailure(ExitCode.ENVIRONMENT,
          "no room for a pool of " + RmmByteSize.format(poolBytes) + ": " + device.describeRoom());
    }
  }

  private void describe(Replay replay, long poolBytes) {
    output.json("mode", mode.name(), "poolBytes", mode.pooled ? Long.valueOf(poolBytes) : null, "calls", replay.calls,
        "allocatorNanos", replay.allocatorNanos, "peakBytes", replay.peakBytes);
    output.line("Mode", mode + (mode.pooled ? " of " + Text.exactBytes(poolBytes) : ""));
    output.line("Allocator time", Text.duration(replay.allocatorNanos / 1e9) + " for "
        + Text.count(replay.calls, "call")
        + (replay.calls == 0 ? "" : ", " + Text.count(replay.allocatorNanos / replay.calls) + " ns each"));
    output.line("Peak", Text.exactBytes(replay.peakBytes));
  }

  private void describeFailures(Replay replay) {
    output.json("failures", replay.failures, "firstFailure", null);
    output.line("Failures", Text.count(replay.failures));
    if (replay.firstFailure != null) {
      output.json("firstFailure", Json.object(
          "line", replay.firstFailure.line, "bytes", replay.firstFailure.size, "message", replay.firstFailureMessage));
      output.line("First failure", "line " + replay.firstFailure.line + ": " + replay.firstFailureMessage);
    }
  }

  private void describeRemaps(RmmPoolSnapshot pool) {
    output.json("remaps", pool == null ? null
        : Json.object("count", pool.getRemaps(), "bytes", pool.getRemappedBytes(), "nanos", pool.getRemapNanos()));
    if (pool != null) {
      output.line("Remaps", Text.count(pool.getRemaps()) + (pool.getRemaps() == 0 ? "" : ", moving "
          + RmmByteSize.format(pool.getRemappedBytes()) + " in " + Text.duration(pool.getRemapNanos() / 1e9)));
    }
  }
}
