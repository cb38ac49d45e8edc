package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.ArrayDeque;
import java.util.Collections;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class EventHandlerTest extends DeviceTest {
  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 8 * MIB);
  }

  @Test
  void thresholdsFireOncePerOperationWithTheNewTotal() {
    Recorder handler = new Recorder(new long[] {300, -7, 100, 200, 0}, new long[] {250, Long.MIN_VALUE, 100});
    Rmm.setEventHandler(handler);
    DeviceMemoryBuffer first = Rmm.alloc(99);
    DeviceMemoryBuffer second = Rmm.alloc(1);
    Rmm.alloc(500).close();
    second.close();
    first.close();
    assertEquals(List.of("up 100", "up 600", "down 100", "down 99"), handler.calls);
  }

  @Test
  void debugCallbacksFollowThresholdCallbacks() {
    Recorder handler = new Recorder(new long[] {5}, new long[] {5});
    Rmm.setEventHandler(handler, true);
    Rmm.alloc(10).close();
    assertEquals(List.of("up 10", "allocated 10", "down 0", "deallocated 10"), handler.calls);
  }

  @Test
  void emptyThresholdsAreIgnored() {
    Recorder handler = new Recorder(new long[0], new long[0]);
    Rmm.setEventHandler(handler);
    Rmm.alloc(10).close();
    assertEquals(List.of(), handler.calls);
  }

  @Test
  void retriesCountFromZeroUntilTheHandlerMakesRoom() {
    Deque<DeviceMemoryBuffer> spillable = new ArrayDeque<>(allocateMany(4, 2 * MIB, null));
    Recorder handler = new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retryCount) {
        note("failure#" + retryCount, Rmm.getTotalBytesAllocated() / MIB);
        spillable.pop().close();
        Rmm.alloc(1).close();
        return true;
      }
    };
    Rmm.setEventHandler(handler);
    own(Rmm.alloc(6 * MIB));
    own(Rmm.alloc(MIB));
    assertEquals(List.of("failure#0 8", "failure#1 6", "failure#2 4", "failure#0 8"), handler.calls);
  }

  @Test
  void retriesHaveNoCap() {
    Recorder handler = new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retryCount) {
        return super.onAllocFailure(size, retryCount) || retryCount < 5000;
      }
    };
    Rmm.setEventHandler(handler);
    assertOutOfMemory(GIB, null);
    assertEquals(5001, handler.calls.size());
  }

  @Test
  void theDefaultFailureCallbacksChain() {
    class Bare implements RmmEventHandler {
      @Override
      public long[] getAllocThresholds() {
        return null;
      }

      @Override
      public long[] getDeallocThresholds() {
        return null;
      }

      @Override
      public void onAllocThreshold(long total) {}

      @Override
      public void onDeallocThreshold(long total) {}
    }

    Rmm.setEventHandler(new Bare());
    assertThrows(UnsupportedOperationException.class, () -> Rmm.alloc(GIB));
    Rmm.setEventHandler(null);
    Rmm.setEventHandler(new Bare() {
      @Override
      public boolean onAllocFailure(long size) {
        return false;
      }
    });
    assertOutOfMemory(GIB, null);
  }

  @ParameterizedTest
  @ValueSource(strings = {"up", "allocated", "down", "deallocated", "failure#0"})
  void aCallbacksExceptionArrivesAsItselfAndLeaksNothing(String failing) {
    Error thrown = new Error("from " + failing);
    Rmm.setEventHandler(new Recorder(new long[] {1}, new long[] {1}) {
      @Override
      void note(String call, long value) {
        if (call.equals(failing)) {
          throw thrown;
        }
      }
    }, true);
    assertSame(thrown, assertThrows(Error.class, () -> Rmm.alloc(failing.startsWith("failure") ? GIB : MIB).close()));
    Rmm.clearEventHandler();
    assertWholePoolIsAllocatable();
  }

  @Test
  void aSecondHandlerIsRefusedAndNullClears() {
    RmmDeviceMemoryResource plain = Rmm.getCurrentDeviceResource();
    Rmm.setEventHandler(new Recorder());
    assertThrows(RmmException.class, () -> Rmm.setEventHandler(new Recorder()));
    Rmm.setEventHandler(null);
    Rmm.clearEventHandler();
    assertSame(plain, Rmm.getCurrentDeviceResource());
  }

  @Test
  void aFreeGoesToTheHandlerInstalledByThen() {
    DeviceMemoryBuffer before = Rmm.alloc(1);
    Recorder first = new Recorder();
    Rmm.setEventHandler(first, true);
    DeviceMemoryBuffer during = Rmm.alloc(2);
    DeviceMemoryBuffer alsoDuring = Rmm.alloc(3);
    before.close();
    Rmm.clearEventHandler();
    during.close();
    Recorder second = new Recorder();
    Rmm.setEventHandler(second, true);
    alsoDuring.close();
    assertEquals(List.of("allocated 2", "allocated 3", "deallocated 1"), first.calls);
    assertEquals(List.of("deallocated 3"), second.calls);
  }

  @Test
  void aFreeIsReportedThoughLayersWereAddedSinceItsAllocation() {
    DeviceMemoryBuffer earlier = Rmm.alloc(100);
    RmmDeviceMemoryResource current = Rmm.getCurrentDeviceResource();
    Rmm.setCurrentDeviceResource(new RmmLimitingResourceAdaptor<>(current, 10, 1), current, false);
    Recorder handler = new Recorder(new long[] {105}, new long[] {105});
    Rmm.setEventHandler(handler);
    own(Rmm.alloc(10));
    earlier.close();
    assertEquals(List.of("up 110", "down 10"), handler.calls);
    assertOutOfMemory(1, null);
  }

  @Test
  void anAllocationThatHasNotReturnedBlocksShutdown() {
    Recorder handler = new Recorder() {
      @Override
      public void onAllocated(long size) {
        calls.add(assertThrows(RmmException.class, () -> Rmm.shutdown(0, 0, TimeUnit.SECONDS)).getMessage());
      }
    };
    Rmm.setEventHandler(handler, true);
    own(Rmm.alloc(1));
    assertContains(handler.calls.get(0), "have not returned");
  }

  @Test
  void aCallbackMayReplaceItsOwnHandler() {
    Recorder successor = new Recorder();
    Rmm.setEventHandler(new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retryCount) {
        Rmm.clearEventHandler();
        System.gc();
        Rmm.setEventHandler(successor);
        return true;
      }
    });
    assertOutOfMemory(GIB, null);
    successor.calls.clear();
    assertOutOfMemory(GIB, null);
    assertEquals(List.of("failure#0 " + GIB), successor.calls);
  }

  @Test
  void crossingsBalanceUnderThreads() throws Exception {
    Recorder handler = new Recorder(new long[] {2500}, new long[] {2500});
    Rmm.setEventHandler(handler);
    own(Rmm.alloc(1000));
    inThreads(8, index -> {
      for (int step = 0; step < 3000; step++) {
        allocateMany(1 + step % 2, 1000, null).forEach(DeviceMemoryBuffer::close);
      }
    });
    assertEquals(Set.of("up 3000", "down 2000"), new HashSet<>(handler.calls));
    assertEquals(Collections.frequency(handler.calls, "up 3000"), Collections.frequency(handler.calls, "down 2000"));
  }

  @Test
  void aHandlerUnderAPoolMayFreeThatPoolsBuffers() {
    Rmm.shutdown();
    Deque<DeviceMemoryBuffer> spillable = new ArrayDeque<>();
    Recorder handler = new Recorder() {
      @Override
      public boolean onAllocFailure(long size, int retryCount) {
        spillable.forEach(DeviceMemoryBuffer::close);
        spillable.clear();
        assertOutOfMemory(6 * MIB, null);
        return false;
      }
    };
    var tracker =
        new RmmTrackingResourceAdaptor<>(new RmmLimitingResourceAdaptor<>(new RmmCudaMemoryResource(), 4 * MIB, 1), 0);
    var upstream = new RmmEventHandlerResourceAdaptor<>(tracker, tracker, handler, false);
    Rmm.setCurrentDeviceResource(new RmmPoolMemoryResource<>(upstream, 4 * MIB, 64 * MIB), null, false);
    spillable.add(Rmm.alloc(4 * MIB));
    assertEquals(MIB, own(Rmm.alloc(MIB)).getLength());
    assertTrue(spillable.isEmpty());
  }
}
