package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Jvm;
import ai.rapids.cudf.MemoryCleaner;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmTrackingResourceAdaptor;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.stream.IntStream;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordedEvent;
import jdk.jfr.consumer.RecordingFile;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import rmmrs.internal.FlightEvents;

/** Each test has its own JVM, since a recorder never stops. */
@Tag("process")
class FlightRecorderTest extends SpillingTest {
  /** It names no class of the recorder. */
  static final class Job {
    private Job() {}

    static void run() {
      Rmm.initialize(POOL, null, 32 * MIB);
      work();
      Rmm.shutdown();
    }

    static void work() {
      List<DeviceMemoryBuffer> comb = IntStream.range(0, 8).mapToObj(unused -> Rmm.alloc(4 * MIB)).toList();
      IntStream.of(0, 2, 4, 6).forEach(index -> comb.get(index).close());
      Rmm.alloc(12 * MIB).close();
      IntStream.of(1, 3, 5, 7).forEach(index -> comb.get(index).close());

      try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(GIB));
          MemoryTask task = store.openTask("job")) {
        store.allocate(20 * MIB, null);
        task.injectFailure(MemoryTask.Injected.RETRY, 0);
        task.retry(60L, TaskTest::halves, mebibytes -> TaskTest.use(mebibytes * KIB));
        assertThrows(DeviceMemoryExhaustedException.class, () -> task.retry(() -> Rmm.alloc(33 * MIB)));
      }
      DeviceMemoryBuffer leak = Rmm.alloc(30 * MIB);
      assertOutOfMemory(3 * MIB, null);
      MemoryCleaner.cleanAllRmmBlockers();
      leak.close();
    }
  }

  static void recordFromTheMiddle() throws IOException {
    Rmm.initialize(POOL, null, 32 * MIB);
    // Each of two trackers could tell of the same remap.
    Rmm.setCurrentDeviceResource(new RmmTrackingResourceAdaptor<>(Rmm.getCurrentDeviceResource(), 256), null, true);
    assertOutOfMemory(GIB, null);
    try (Recording recording = new Recording()) {
      assertFalse(FlightEvents.isRecording());
      recording.enable("rmmrs.Pool").with("period", "endChunk");
      recording.start();
      Job.work();
      recording.stop();
      assertFalse(FlightEvents.isRecording());
      recording.dump(Path.of("run.jfr"));
    }
    Rmm.shutdown();
  }

  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void aRecordingHasTheEventsOfARunThatSpillsAndFails(boolean fromTheStart) throws Exception {
    (fromTheStart ? new Jvm(folder).option("-XX:StartFlightRecording=filename=run.jfr").run(Job.class, "run")
        : new Jvm(folder).run(FlightRecorderTest.class, "recordFromTheMiddle")).succeeded();
    List<RecordedEvent> events = RecordingFile.readAllEvents(folder.resolve("run.jfr"));

    assertEquals(List.of(List.of(12 * MIB)), fields(events, "Remap", "requested").subList(0, 1));
    assertTrue(named(events, "Remap").stream().allMatch(remap -> remap.getLong("moved") >= 2 * MIB
        && remap.getDuration("moveTime").compareTo(Duration.ZERO) > 0 && remap.getStackTrace() != null));
    assertEquals(List.of(List.of(20 * MIB, "device", "host", true, "job")),
        fields(events, "Spill", "size", "from", "to", "copied", "task"));
    assertEquals(List.of(List.of("job", 60 * MIB, false), List.of("job", 60 * MIB, true)),
        fields(events, "Retry", "task", "requested", "split"));
    assertEquals(List.of(List.of(33 * MIB), List.of(3 * MIB)), fields(events, "Failure", "requested"));
    assertContains(named(events, "Failure").get(1).getString("holders"), "30.00 MiB in 1 buffer", "Job.work(");
    assertEquals(List.of(List.of(20 * MIB), List.of(30 * MIB)), fields(events, "Leak", "size"));
    named(events, "Leak").forEach(leak -> assertContains(leak.getString("callSites"), "Job.work("));
    if (!fromTheStart) {
      assertEquals(List.of(List.of(32 * MIB, 0L, 32 * MIB, Long.valueOf(named(events, "Remap").size()))),
          fields(events, "Pool", "size", "allocated", "peak", "remaps"));
    }
  }

  @Test
  void recordingsMayComeAndGoWhileRmmDoes() throws Exception {
    new Jvm(folder).run(FlightRecorderTest.class, "initializeBesideRecordings").succeeded();
  }

  static void initializeBesideRecordings() throws Exception {
    FutureTask<Void> recordings = inBackground(() -> {
      for (int round = 0; round < 200; round++) {
        try (Recording recording = new Recording()) {
          recording.setToDisk(false);
          recording.start();
        }
      }
      return null;
    });
    while (!recordings.isDone()) {
      Rmm.initialize(POOL, null, MIB);
      Rmm.shutdown();
    }
    recordings.get();
  }

  @Test
  void withoutARecordingNoEventIsLoaded() throws Exception {
    new Jvm(folder).option("-Xlog:class+load:file=classes").run(Job.class, "run").succeeded();
    String loaded = Files.readString(folder.resolve("classes"));
    assertContains(loaded, "rmmrs.internal.RecorderEvents ");
    assertFalse(loaded.contains("jdk.jfr.EventFactory") || loaded.contains("MetadataRepository"));
  }

  @Test
  void aRuntimeWithoutTheRecorderWorks() throws Exception {
    new Jvm(folder).option("--limit-modules=java.base,jdk.unsupported").run(Job.class, "run").succeeded();
  }

  private static List<RecordedEvent> named(List<RecordedEvent> events, String name) {
    return events.stream().filter(event -> event.getEventType().getName().equals("rmmrs." + name))
        .sorted((first, second) -> first.getStartTime().compareTo(second.getStartTime())).toList();
  }

  private static List<List<Object>> fields(List<RecordedEvent> events, String name, String... fields) {
    return named(events, name).stream().map(event -> List.of(fields).stream().map(event::<Object>getValue).toList())
        .toList();
  }
}
