package ai.rapids.cudf;

import rmmrs.internal.Settings;
import rmmrs.internal.VirtualThreads;

/** One stream for the life of the process. A buffer keeps this, since the driver reuses handles. */
final class StreamIdentity {
  static final StreamIdentity LEGACY = new StreamIdentity(1, 1);
  /** The native library reads id 2 as the stream of whichever thread calls. */
  static final StreamIdentity PER_THREAD = new StreamIdentity(2, 2);
  static final StreamIdentity DEFAULT = Settings.PER_THREAD_DEFAULT_STREAM ? PER_THREAD : LEGACY;
  /** The default stream when a caller names none, which logs show as 0. */
  static final StreamIdentity IMPLICIT = new StreamIdentity(0, DEFAULT.id);
  /** A free with this id is ordered after the work of every stream. */
  static final long UNKNOWN_ID = 0;

  final long handle;
  final long id;

  StreamIdentity(long handle, long id) {
    this.handle = handle;
    this.id = id;
  }

  /** Null stands for the default stream. */
  static StreamIdentity of(Cuda.Stream stream) {
    return stream == null ? IMPLICIT : stream.identity();
  }

  /** The id for a call of this thread. The per-thread stream would change with a virtual thread's carrier. */
  long idHere() {
    return id == PER_THREAD.id && VirtualThreads.isCurrent() ? LEGACY.id : id;
  }

  long handleHere() {
    return idHere() == id ? handle : LEGACY.handle;
  }

  void copy(long target, long source, long count) {
    NativeCuda.copy(ThreadDevice.choice(), target, source, count, handle, idHere());
  }

  void fill(long target, byte value, long count) {
    NativeCuda.fill(ThreadDevice.choice(), target, value, count, handle, idHere());
  }

  void sync() {
    NativeCuda.synchronizeStream(ThreadDevice.choice(), handle, idHere());
  }
}
