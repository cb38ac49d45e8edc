package rmmrs.internal;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import jdk.jfr.AnnotationElement;
import jdk.jfr.Category;
import jdk.jfr.DataAmount;
import jdk.jfr.Event;
import jdk.jfr.EventFactory;
import jdk.jfr.FlightRecorder;
import jdk.jfr.FlightRecorderListener;
import jdk.jfr.Label;
import jdk.jfr.Name;
import jdk.jfr.Period;
import jdk.jfr.Recording;
import jdk.jfr.RecordingState;
import jdk.jfr.StackTrace;
import jdk.jfr.Timespan;
import jdk.jfr.ValueDescriptor;

/** Defines no event before someone else has started the recorder, since that takes a good part of a second. */
final class RecorderEvents extends FlightEvents implements FlightRecorderListener {
  private static final Map<Kind, EventFactory> FACTORIES = new EnumMap<>(Kind.class);

  private volatile Runnable writeGauges;
  // Guarded by this, under which the recorder is never called.
  private final Set<Long> running = new HashSet<>();
  private boolean isStopped;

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
    FlightRecorder.addPeriodicEvent(newEvent(Kind.POOL).getClass(), writeGauges);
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
  void commit(Kind kind, Object... values) {
    Event event = newEvent(kind);
    for (int index = 0; index < values.length; index++) {
      event.set(index, values[index]);
    }
    event.commit();
  }

  private static Event newEvent(Kind kind) {
    synchronized (FACTORIES) {
      return FACTORIES.computeIfAbsent(kind, RecorderEvents::define).newEvent();
    }
  }

  private static EventFactory define(Kind kind) {
    switch (kind) {
      case FAILURE:
        return event("Failure", "Out of Device Memory", true, bytes("requested"), text("message"), text("holders"));
      case SPILL:
        return event("Spill", "Spill", true, bytes("size"), text("from"), text("to"), field(boolean.class, "copied"),
            nanos("moveTime"), text("task"));
      case RETRY:
        return event("Retry", "Retry", true, text("task"), bytes("requested"), field(boolean.class, "split"));
      case REMAP:
        return event("Remap", "Remap", true, bytes("requested"), bytes("moved"), nanos("moveTime"));
      case LEAK:
        return event("Leak", "Leak", false, text("subject"), bytes("size"), text("callSites"));
      default:
        return event("Pool", "Device Memory Pool", false, field(int.class, "device"), bytes("size"), bytes("allocated"),
            bytes("peak"), bytes("mapped"), bytes("largestFree"), field(long.class, "remaps"));
    }
  }

  private static EventFactory event(String name, String label, boolean hasStack, ValueDescriptor... fields) {
    List<AnnotationElement> about = Arrays.asList(new AnnotationElement(Name.class, "rmmrs." + name),
        new AnnotationElement(Label.class, label), new AnnotationElement(Category.class, new String[] {"rmm-rs"}),
        new AnnotationElement(StackTrace.class, hasStack), new AnnotationElement(Period.class, "1 s"));
    return EventFactory.create(about, Arrays.asList(fields));
  }

  private static ValueDescriptor text(String name) {
    return field(String.class, name);
  }

  private static ValueDescriptor bytes(String name) {
    return field(long.class, name, new AnnotationElement(DataAmount.class, DataAmount.BYTES));
  }

  private static ValueDescriptor nanos(String name) {
    return field(long.class, name, new AnnotationElement(Timespan.class, Timespan.NANOSECONDS));
  }

  private static ValueDescriptor field(Class<?> type, String name, AnnotationElement... unit) {
    List<AnnotationElement> about = new ArrayList<>(Arrays.asList(unit));
    String words = name.replaceAll("[A-Z]", " $0");
    about.add(new AnnotationElement(Label.class, Character.toUpperCase(words.charAt(0)) + words.substring(1)));
    return new ValueDescriptor(type, name, about);
  }
}
