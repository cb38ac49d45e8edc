package rmmrs.internal.leaks;

/** Hears of every buffer on every thread, so that a test can be told which ones it has not closed. */
public abstract class BufferObserver {
  /** Null outside tests. */
  public static volatile BufferObserver current;

  /** What a buffer's memory is. A pin is a device slice. */
  public enum Kind { DEVICE, DEVICE_SLICE, HOST, HOST_SLICE, SPILLABLE }

  /**
   * Runs on the thread that makes a buffer. For {@link Kind#DEVICE}, what it throws fails the allocation.
   *
   * @param handle the spillable buffer, or else the buffer's cleaner, which does not keep it from being collected
   */
  public abstract void onOpened(Object handle, Kind kind, long bytes);

  /** It may run more than once for a handle. {@code leaked} says that it was not its user who closed it. */
  public abstract void onClosed(Object handle, boolean leaked);
}
