package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.List;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** What a handler hears, and when, with other layers between it and the tracker or beside it. */
class HandlerOverLayersTest extends DeviceTest {
  private RmmTrackingResourceAdaptor<RmmDeviceMemoryResource> tracker;

  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 64 * MIB);
    tracker = Rmm.getTracker();
  }

  private static void install(RmmDeviceMemoryResource resource) {
    Rmm.setCurrentDeviceResource(resource, null, true);
  }

  @Test
  void aThresholdIsReportedOnlyOnceAPoolOverTheTrackerHasGrown() {
    install(new RmmPoolMemoryResource<>(tracker, 0, 64 * MIB));
    Recorder handler = new Recorder(new long[] {1}, null) {
      @Override
      public void onAllocThreshold(long total) {
        try (DeviceMemoryBuffer more = Rmm.alloc(24 * MIB)) {
          note("got", more.getLength() / MIB);
        }
      }
    };
    Rmm.setEventHandler(handler);
    Rmm.alloc(8 * MIB).close();
    assertEquals(List.of("got 24"), handler.calls);
  }

  @Test
  void aLimiterOverTheTrackerIsUpToDateInBothCallbacks() {
    RmmLimitingResourceAdaptor<?> limiter = new RmmLimitingResourceAdaptor<>(tracker, 16 * MIB, 256);
    install(limiter);
    Recorder handler = new Recorder(new long[] {1}, new long[] {1}) {
      @Override
      void note(String call, long total) {
        super.note(call, limiter.getAllocatedBytes());
      }
    };
    Rmm.setEventHandler(handler);
    Rmm.alloc(512).close();
    assertEquals(List.of("up 512", "down 0"), handler.calls);
  }

  @Test
  void aBlockThatALowerLayerTakesBackIsNotReported() {
    Recorder refusing = new Recorder() {
      @Override
      public void onAllocated(long size) {
        throw new IllegalStateException("unwanted");
      }
    };
    Recorder handler = new Recorder();
    install(new RmmEventHandlerResourceAdaptor<>(
        new RmmEventHandlerResourceAdaptor<>(tracker, tracker, refusing, true), tracker, handler, true));
    assertThrows(IllegalStateException.class, () -> Rmm.alloc(1));
    assertEquals(List.of(), handler.calls);
  }

  @Test
  void aPoolOnTheSideDoesNotCallTheHandler() {
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler);
    RmmPoolMemoryResource<?> side = new RmmPoolMemoryResource<>(tracker, 0, 256 * MIB);
    assertThrows(OutOfMemoryError.class, () -> side.allocateBuffer(100 * MIB));
    side.releaseWrapped();
    assertEquals(List.of(), handler.calls);
  }

  @Test
  void anAdaptorThatIsNotInstalledHearsOnlyOfWhatPassesThroughIt() {
    Recorder handler = new Recorder();
    RmmEventHandlerResourceAdaptor<?> adaptor = new RmmEventHandlerResourceAdaptor<>(tracker, tracker, handler, true);
    Rmm.alloc(1).close();
    adaptor.allocateBuffer(2).close();
    install(adaptor);
    install(tracker);
    assertThrows(OutOfMemoryError.class, () -> adaptor.allocateBuffer(GIB));
    own(adaptor.allocateBuffer(3));
    adaptor.releaseWrapped();
    assertEquals(List.of("allocated 2", "deallocated 2", "failure#0 " + GIB, "allocated 3"), handler.calls);
  }

  @Test
  void aHandlerThatWasSwappedOutStaysSilentWhenItsTrackerGoesToo() {
    DeviceMemoryBuffer older = Rmm.alloc(1);
    Recorder handler = new Recorder();
    Rmm.setEventHandler(handler, true);
    install(own(tracker));
    install(new RmmCudaMemoryResource());
    older.close();
    assertEquals(List.of(), handler.calls);
  }
}
