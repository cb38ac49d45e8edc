package rmmrs.cli;

import static ai.rapids.cudf.RmmByteSize.format;

import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import picocli.CommandLine.Command;
import picocli.CommandLine.Mixin;
import rmmrs.cli.log.Text;

/** Runs {@link Example} and prints what happened. */
@Command(name = "example", description = "Push more data through a pool than it holds, spilling to host memory.")
final class ExampleCommand implements Callable<Integer> {
  @Mixin
  private Output output;

  @Override
  public Integer call() throws InterruptedException {
    return run(output);
  }

  static int run(Output output) throws InterruptedException {
    Device.start().describeTo(output);
    Example example = new Example();
    try {
      example.run();
    } catch (ExecutionException e) {
      throw new CommandFailure(ExitCode.ENVIRONMENT, "a thread of the example failed: " + e.getCause());
    }
    long wrongBytes = example.wrongBytes.get();
    output.json("poolBytes", Example.POOL_BYTES, "threads", Example.THREADS, "checkedBytes", example.checkedBytes.get(),
        "wrongBytes", wrongBytes, "spills", example.spills, "peakDeviceBytes", example.peakDeviceBytes,
        "peakHostBytes", example.peakHostBytes);
    output.line("Work", Example.THREADS + " threads pushed " + format(example.checkedBytes.get())
        + " through a pool of " + format(Example.POOL_BYTES));
    output.line("Spills", example.spills + " of " + format(Example.BATCH_BYTES) + " each, to host memory");
    output.line("Device peak", format(example.peakDeviceBytes));
    output.line("Host peak", format(example.peakHostBytes));
    output.line("Check", wrongBytes == 0 ? "every byte came back intact" : Text.count(wrongBytes, "wrong byte"));
    output.print();
    return wrongBytes == 0 ? ExitCode.SUCCESS : ExitCode.DID_NOT_FIT;
  }
}
