package rmmrs.spill;

import ai.rapids.cudf.Cuda;

/** A stream as one thread named it. Each thread means something else by the per-thread default stream. */
final class StreamUse {
  private static final long LAST_DEFAULT_HANDLE = 2;

  final Cuda.Stream stream;
  private final Thread thread = Thread.currentThread();
  private final boolean isDefault;

  /** Null stands for the default stream. */
  StreamUse(Cuda.Stream stream) {
    this.stream = stream == null ? Cuda.DEFAULT_STREAM : stream;
    long handle = this.stream.getStream();
    isDefault = handle >= 0 && handle <= LAST_DEFAULT_HANDLE;
  }

  /** A default stream can be named from any thread at any time; any other may have been destroyed. */
  boolean isDefault() {
    return isDefault;
  }

  /** Whether the work of this use can still be found on {@link #stream} from the calling thread. */
  boolean isWithinReach() {
    return Thread.currentThread() == thread && (isDefault || stream.getStream() != 0);
  }
}
