package rmmrs.internal;

import java.util.function.Consumer;
import java.util.function.ToLongFunction;

/** The events that go to Flight Recorder. Only the subclass names {@code jdk.jfr}, which a runtime may lack. */
public abstract class FlightEvents {
  private static volatile FlightEvents recording;
  private static FlightEvents connected;

  /** Returns null unless a recording runs. */
  public static FlightEvents recording() {
    return recording;
  }

  /**
   * Follows the recordings from now on, unless that is being done.
   *
   * @param writeGauges calls {@link #pool} for each device
   */
  public static synchronized void connect(Consumer<FlightEvents> writeGauges) {
    if (connected == null) {
      try {
        FlightEvents events = Class.forName("rmmrs.internal.RecorderEvents").asSubclass(FlightEvents.class)
            .getDeclaredConstructor().newInstance();
        events.start(() -> writeGauges.accept(events));
        connected = events;
      } catch (ReflectiveOperationException | LinkageError | SecurityException withoutFlightRecorder) {
        return;
      }
    }
  }

  /** Leaves the recorder with no reference to this library. */
  public static synchronized void disconnect() {
    if (connected != null) {
      connected.stop();
      connected = null;
    }
  }

  /** An allocation or a retry block has failed for good. */
  public abstract void failure(long requestedBytes, String message, String holders);

  /** A buffer has left the device or the host. {@code task} is the one that moved it, or null. */
  public abstract void spill(long bytes, String from, String to, boolean isCopied, long nanos, String task);

  /** A retry block has rolled back, to run its work again or in pieces. */
  public abstract void retry(String task, long requestedBytes, boolean isSplit);

  /** Something was collected without being closed, or was open at the end of its task. */
  public abstract void leak(String subject, long bytes, String callSites);

  /** The gauges of one device. */
  public abstract void pool(int device, ToLongFunction<String> figure);

  /** An allocation needed free chunks moved. */
  abstract void remap(long requestedBytes, long movedBytes, long nanos);

  /** Called from flight_events.rs. */
  private static void onRemap(long requestedBytes, long movedBytes, long nanos) {
    FlightEvents events = recording;
    if (events != null) {
      events.remap(requestedBytes, movedBytes, nanos);
    }
  }

  abstract void start(Runnable writeGauges);

  abstract void stop();

  final void setRecording(boolean isRecording) {
    recording = isRecording ? this : null;
  }
}
