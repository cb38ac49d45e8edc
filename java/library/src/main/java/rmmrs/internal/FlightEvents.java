package rmmrs.internal;

import java.util.function.Consumer;
import java.util.function.ToLongFunction;

/** The events that go to Flight Recorder. Only the subclass names {@code jdk.jfr}, which a runtime may lack. */
public abstract class FlightEvents {
  private static volatile FlightEvents recording;
  private static FlightEvents connected;

  /** Each takes the values that {@code RecorderEvents} lists for it. */
  public enum Kind { FAILURE, SPILL, RETRY, REMAP, LEAK, POOL }

  /** Tells whether a recording runs. */
  public static boolean isRecording() {
    return recording != null;
  }

  /** Writes an event, if a recording runs. */
  public static void record(Kind kind, Object... values) {
    FlightEvents events = recording;
    if (events != null) {
      events.commit(kind, values);
    }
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

  /** Writes the gauges of one device. */
  public final void pool(int device, ToLongFunction<String> figure) {
    commit(Kind.POOL, device, figure.applyAsLong("poolSizeBytes"), figure.applyAsLong("poolAllocatedBytes"),
        figure.applyAsLong("poolPeakBytes"), figure.applyAsLong("poolMappedBytes"),
        figure.applyAsLong("poolLargestFreeBytes"), figure.applyAsLong("poolRemaps"));
  }

  /** Called from flight_events.rs. */
  private static void onRemap(long requestedBytes, long movedBytes, long nanos) {
    record(Kind.REMAP, requestedBytes, movedBytes, nanos);
  }

  abstract void commit(Kind kind, Object... values);

  abstract void start(Runnable writeGauges);

  abstract void stop();

  final void setRecording(boolean isRecording) {
    recording = isRecording ? this : null;
  }
}
