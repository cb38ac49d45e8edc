package app;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import javax.management.ObjectName;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordingFile;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;

/** Uses all that crosses a module's boundary by reflection: JMX, Flight Recorder and the cipher of spill files. */
public final class Main {
  private Main() {}

  public static void main(String[] arguments) throws Exception {
    Path events = Files.createTempFile(Path.of("."), "events", ".jfr");
    Rmm.initialize(RmmAllocationMode.POOL, null, 8 << 20);
    try (Recording recording = new Recording();
        SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(0).withEncryption(true));
        SpillableBuffer buffer = store.allocate(6 << 20, null)) {
      recording.start();
      Rmm.alloc(6 << 20).close();
      recording.dump(events);
      MemoryGauges.registerBean();
      System.out.println(List.of(
          buffer.getLocation(),
          ManagementFactory.getPlatformMBeanServer().getAttribute(new ObjectName("rmmrs:type=Memory"), "spills"),
          RecordingFile.readAllEvents(events).stream().anyMatch(e -> e.getEventType().getName().equals("rmmrs.Spill")),
          Rmm.class.getModule().isExported("rmmrs.internal", Main.class.getModule())));
    }
  }
}
