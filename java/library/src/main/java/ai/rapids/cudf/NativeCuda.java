package ai.rapids.cudf;

/**
 * The native side of {@link Cuda}. A backend must have been started. A stream is a handle and an id, and a choice is
 * what {@code ThreadDevice.choice()} returns.
 */
final class NativeCuda {
  private NativeCuda() {}

  static native int deviceCount();

  static native int bindDevice(int choice);

  /** Unlike {@link #bindDevice}, this makes no context. */
  static native int currentDevice(int choice);

  static native void openDevice(int ordinal);

  static native long threadBinding();

  static native void restoreThreadBinding(long binding);

  /** Negative for none. */
  static native int adoptedDevice();

  static native void setDevice(int ordinal);

  /** Negative for none, both ways. Returns the previous override of the calling thread. */
  static native int overrideDevice(int ordinal);

  static native float elapsedMillis(long startEvent, long endEvent);

  static native int driverVersion();

  static native int apiVersion();

  /** The two parts of the compute capability, and the compute mode. */
  static native long[] properties(int ordinal);

  static native byte[] uuid(int ordinal);

  static native long[] memoryInfo(int choice);

  static native void synchronizeDevice(int choice);

  static native void setProfiling(int choice, boolean enabled);

  static native void copy(int choice, long target, long source, long count, long handle, long id);

  static native void fill(int choice, long target, byte value, long count, long handle, long id);

  /** Holds a stream until the int at a pinned address is 1, which lets a test keep it busy. */
  static native void waitForFlag(long flag, long handle, long id);

  static native long[] createStream(int choice, boolean nonBlocking);

  static native void closeStream(long id);

  static native long[] identifyStream(int choice, long handle);

  static native long foreignStreamId(int choice, long handle);

  static native void synchronizeStream(int choice, long handle, long id);

  static native void waitForEvent(int choice, long event, long handle, long id);

  static native long createEvent(int choice, boolean timing, boolean blockingSync);

  /** How many events the allocator has made for itself, which lets a test see that they stay bounded. */
  static native long fenceEventCount();

  static native void closeEvent(long event);

  static native void recordEvent(int choice, long event, long handle, long id);

  static native boolean isEventComplete(long event);

  static native void synchronizeEvent(long event);
}
