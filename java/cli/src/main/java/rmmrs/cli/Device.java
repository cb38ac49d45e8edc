package rmmrs.cli;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.RmmByteSize;
import rmmrs.internal.Settings;

/** The backend that the commands run on: the GPU if there is one, unless the user chose. */
final class Device {
  private static final long DEFAULT_HOST_CAPACITY = 16L << 30;
  private static final long POOL_GRAIN = 2L << 20;

  final String backend;

  private Device(String backend) {
    this.backend = backend;
  }

  static Device start() {
    return startWithRoomFor(0);
  }

  /** Enlarges the host backend to at least {@code bytes}, unless the user set its capacity. */
  static Device startWithRoomFor(long bytes) {
    System.getProperties().putIfAbsent(Settings.BACKEND, "auto");
    // A log has no call sites, and a short replay would spend much of its time on its own.
    System.getProperties().putIfAbsent(Settings.CALL_SITES_NAME, "off");
    if (bytes > DEFAULT_HOST_CAPACITY) {
      System.getProperties().putIfAbsent(Settings.HOST_CAPACITY, Long.toString(bytes));
    }
    try {
      // Every new pool reads these, and the backend all others.
      Settings.validatePool();
      return new Device(Cuda.getBackendName());
    } catch (IllegalArgumentException badProperty) {
      throw new CommandFailure(ExitCode.USAGE, badProperty.getMessage());
    }
  }

  /** Tells the allocator's error from the Java heap's, which has the same class. */
  static boolean isFull(OutOfMemoryError e) {
    return String.valueOf(e.getMessage()).startsWith("Could not allocate native memory");
  }

  long freeBytes() {
    return Cuda.memGetInfo().free;
  }

  /** Leaves the driver a share for its streams and events. */
  long defaultPoolBytes() {
    long most = freeBytes() / 10 * 9;
    return most < POOL_GRAIN ? most : most - most % POOL_GRAIN;
  }

  String describeRoom() {
    return "the " + backend + " backend has " + RmmByteSize.format(freeBytes()) + " free"
        + (isHost() ? " (-D" + Settings.HOST_CAPACITY + " sets its capacity)" : "");
  }

  void describeTo(Output output) {
    output.json("backend", backend);
    output.line("Backend", backend + (isHost() ? " (ordinary memory in place of a GPU)" : " (GPU)"));
  }

  boolean isHost() {
    return backend.equals("host");
  }
}
