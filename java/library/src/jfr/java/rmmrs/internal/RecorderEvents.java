package rmmrs.internal;

import java.util.HashSet;
import java.util.Set;
import java.util.function.ToLongFunction;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Description;
import jdk.jfr.Event;
import jdk.jfr.FlightRecorder;
import jdk.jfr.FlightRecorderListener;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.Period;
import jdk.jfr.Recording;
import jdk.jfr.RecordingState;
import jdk.jfr.StackTrace;
import jdk.jfr.Timespan;

/** Loads no event class before someone else has started the recorder, since that takes a good part of a second. */
final class RecorderEvents extends FlightEvents implements FlightRecorderListener {
  private static final String CATEGORY = "rmm-rs";

  private volatile Runnable writeGauges;
  // Guarded by this, under which the recorder is never called.
  private final Set<Long> running = new HashSet<>();
  private boolean isStopped;

  @Name("rmmrs.Failure")
  @Label("Out of Device Memory")
  @Category(CATEGORY)
  static final class Failure extends Event {
    @Label("Requested") @DataAmount long requested;
    @Label("Message") String message;
    @Label("Holders") String holders;
  }

  @Name("rmmrs.Spill")
  @Label("Spill")
  @Category(CATEGORY)
  static final class Spill extends Event {
    @Label("Size") @DataAmount long size;
    @Label("From") String from;
    @Label("To") String to;
    @Label("Copied") @Description("False if its earlier copy was still good") boolean copied;
    @Label("Move Time") @Timespan long moveTime;
    @Label("Task") String task;
  }

  @Name("rmmrs.Retry")
  @Label("Retry")
  @Category(CATEGORY)
  static final class Retry extends Event {
    @Label("Task") String task;
    @Label("Requested") @DataAmount long requested;
    @Label("Split") boolean split;
  }

  @Name("rmmrs.Remap")
  @Label("Remap")
  @Category(CATEGORY)
  static final class Remap extends Event {
    @Label("Requested") @DataAmount long requested;
    @Label("Moved") @DataAmount long moved;
    @Label("Move Time") @Timespan long moveTime;
  }

  @Name("rmmrs.Leak")
  @Label("Leak")
  @Category(CATEGORY)
  @StackTrace(false)
  static final class Leak extends Event {
    @Label("Subject") String subject;
    @Label("Size") @DataAmount long size;
    @Label("Call Sites") String callSites;
  }

  @Name("rmmrs.Pool")
  @Label("Device Memory Pool")
  @Category(CATEGORY)
  @StackTrace(false)
  @Period("1 s")
  static final class Pool extends Event {
    @Label("Device") int device;
    @Label("Size") @DataAmount long size;
    @Label("Allocated") @DataAmount long allocated;
    @Label("Peak") @DataAmount long peak;
    @Label("Mapped") @DataAmount long mapped;
    @Label("Largest Free Block") @DataAmount long largestFree;
    @Label("Remaps") long remaps;
  }

  @Override
  void start(Runnable gauges) {
    writeGauges = gauges;
    FlightRecorder.addListener(this);
    // Not in recorderInitialized, which runs under a lock that a closing recording takes after the one needed here.
    if (FlightRecorder.isInitialized()) {
      FlightRecorder.getFlightRecorder().getRecordings().forEach(this::recordingStateChanged);
    }
  }

  @Override
  void stop() {
    synchronized (this) {
      isStopped = true;
      setRecording(false);
    }
    FlightRecorder.removeListener(this);
    if (FlightRecorder.isInitialized()) {
      FlightRecorder.removePeriodicEvent(writeGauges);
    }
  }

  @Override
  public void recorderInitialized(FlightRecorder recorder) {
    FlightRecorder.addPeriodicEvent(Pool.class, writeGauges);
  }

  @Override
  public void recordingStateChanged(Recording recording) {
    boolean runs = recording.getState() == RecordingState.RUNNING;
    long id = recording.getId();
    synchronized (this) {
      if (runs) {
        running.add(id);
      } else {
        running.remove(id);
      }
      if (!isStopped) {
        setRecording(!running.isEmpty());
      }
    }
  }

  @Override
  public void failure(long requestedBytes, String message, String holders) {
    Failure event = new Failure();
    event.requested = requestedBytes;
    event.message = message;
    event.holders = holders;
    event.commit();
  }

  @Override
  public void spill(long bytes, String from, String to, boolean isCopied, long nanos, String task) {
    Spill event = new Spill();
    event.size = bytes;
    event.from = from;
    event.to = to;
    event.copied = isCopied;
    event.moveTime = nanos;
    event.task = task;
    event.commit();
  }

  @Override
  public void retry(String task, long requestedBytes, boolean isSplit) {
    Retry event = new Retry();
    event.task = task;
    event.requested = requestedBytes;
    event.split = isSplit;
    event.commit();
  }

  @Override
  void remap(long requestedBytes, long movedBytes, long nanos) {
    Remap event = new Remap();
    event.requested = requestedBytes;
    event.moved = movedBytes;
    event.moveTime = nanos;
    event.commit();
  }

  @Override
  public void leak(String subject, long bytes, String callSites) {
    Leak event = new Leak();
    event.subject = subject;
    event.size = bytes;
    event.callSites = callSites;
    event.commit();
  }

  @Override
  public void pool(int device, ToLongFunction<String> figure) {
    Pool event = new Pool();
    event.device = device;
    event.size = figure.applyAsLong("poolSizeBytes");
    event.allocated = figure.applyAsLong("poolAllocatedBytes");
    event.peak = figure.applyAsLong("poolPeakBytes");
    event.mapped = figure.applyAsLong("poolMappedBytes");
    event.largestFree = figure.applyAsLong("poolLargestFreeBytes");
    event.remaps = figure.applyAsLong("poolRemaps");
    event.commit();
  }
}
