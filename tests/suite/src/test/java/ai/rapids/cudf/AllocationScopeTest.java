package ai.rapids.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class AllocationScopeTest extends DeviceTest {
  @BeforeEach
  void initialize() {
    Rmm.initialize(POOL, null, 8 * MIB);
  }

  @Test
  void countsItsOwnThreadsBuffersWhoeverClosesThem() throws Exception {
    DeviceMemoryBuffer earlier = Rmm.alloc(1);
    RmmAllocationScope scope = own(RmmAllocationScope.open());
    earlier.close();
    DeviceMemoryBuffer handedOver = Rmm.alloc(1000);
    Rmm.alloc(500).close();
    Rmm.allocCuda(9000, null).close();
    inThreads(1, unused -> {
      Rmm.alloc(7000).close();
      handedOver.close();
    });
    own(Rmm.alloc(1200));
    scope.close();
    own(Rmm.alloc(4000));
    assertEquals(1200, scope.getLiveBytes());
    assertEquals(1500, scope.getPeakBytes());
    assertEquals(List.of(1200L), scope.getOpenBuffers().stream().map(RmmAllocation::getSize).toList());
  }

  @Test
  void freesWhatIsOpenApartFromWhatIsMeantToStay() {
    DeviceMemoryBuffer earlier = own(Rmm.alloc(1));
    RmmAllocationScope scope = own(RmmAllocationScope.open());
    own(Rmm.alloc(20)).noWarnLeakExpected();
    HostMemoryBuffer host = own(HostMemoryBuffer.allocate(300));
    DeviceMemoryBuffer leaked = Rmm.alloc(300);
    DeviceMemoryBuffer slice = earlier.slice(0, 1);
    scope.freeOpenBuffers();
    assertEquals(21, Rmm.getTotalBytesAllocated());
    assertEquals(1, earlier.getRefCount());
    assertContains(assertThrows(AssertionError.class, () -> leaked.copyFromHostBuffer(host)).getMessage(), "by force");
    assertThrows(AssertionError.class, () -> host.copyFromDeviceBuffer(slice));
    assertThrows(AssertionError.class, () -> leaked.slice(0, 1));
    leaked.close();
    slice.close();
    assertEquals(21, Rmm.getTotalBytesAllocated());
  }

  @Test
  void aCheckFailsAnAllocationBeforeItIsMade() {
    RuntimeException veto = new IllegalStateException();
    RmmAllocationScope scope = own(RmmAllocationScope.open());
    scope.setAllocationCheck(size -> {
      if (size > 100) {
        throw veto;
      }
    });
    Rmm.alloc(100).close();
    assertSame(veto, assertThrows(IllegalStateException.class, () -> Rmm.alloc(101)));
    assertEquals(100, Rmm.getMaximumTotalBytesAllocated());
  }

  @Test
  void aJoinedThreadCountsUntilItLeavesOrTheScopeCloses() throws Exception {
    RmmAllocationScope scope = own(RmmAllocationScope.open());
    own(Rmm.alloc(1));
    inThreads(1, unused -> {
      try (RmmAllocationScope outer = RmmAllocationScope.open()) {
        own(Rmm.alloc(20));
        scope.join();
        own(Rmm.alloc(300));
        Rmm.alloc(4000).close();
        scope.leave();
        own(Rmm.alloc(50_000));
        assertEquals(List.of(20L, 50_000L), sizesIn(outer));
      }
    });
    assertEquals(List.of(301L, 4301L), List.of(scope.getLiveBytes(), scope.getPeakBytes()));
    scope.close();
    assertEquals(List.of(1L, 300L), sizesIn(scope));
    assertThrows(IllegalStateException.class, scope::join);
  }

  @Test
  void memoryThatPassesBetweenItsThreadsIsNotCountedTwice() {
    RmmAllocationScope scope = own(RmmAllocationScope.open());
    DeviceMemoryBuffer first = Rmm.alloc(6 * MIB);
    // The handler runs after the block is free, and before the scope has heard of that.
    Rmm.setEventHandler(new RmmEventHandler() {
      @Override
      public long[] getDeallocThresholds() {
        return new long[] {6 * MIB};
      }

      @Override
      public void onDeallocThreshold(long total) {
        scope.join();
        own(Rmm.alloc(5 * MIB));
        scope.leave();
      }
    });
    CompletableFuture.runAsync(first::close, work -> new Thread(work).start()).join();
    assertEquals(List.of(5 * MIB, 6 * MIB), List.of(scope.getLiveBytes(), scope.getPeakBytes()));
  }

  @Test
  void findsItsBuffersWhereverTheThreadsSlotsWrapOrGrow() throws Exception {
    inThreads(1, unused -> {
      Random random = new Random(1);
      List<DeviceMemoryBuffer> kept = new ArrayList<>();
      for (int round = 0; round < 2000; round++) {
        List<Long> open = new ArrayList<>();
        try (RmmAllocationScope scope = RmmAllocationScope.open()) {
          for (long size = random.nextInt(1 << random.nextInt(10)); size > 0; size--) {
            DeviceMemoryBuffer buffer = Rmm.alloc(size);
            if (random.nextInt(4) == 0) {
              kept.add(buffer);
              open.add(0, size);
            } else {
              buffer.close();
            }
          }
          assertEquals(open, sizesIn(scope));
        }
        while (kept.size() > round) {
          kept.remove(random.nextInt(kept.size())).close();
        }
      }
      kept.forEach(DeviceMemoryBuffer::close);
    });
  }

  private static List<Long> sizesIn(RmmAllocationScope scope) {
    return scope.getOpenBuffers().stream().map(RmmAllocation::getSize).sorted().toList();
  }

  @Test
  void belongsToOneThreadAndDoesNotOutliveIt() throws Exception {
    RmmAllocationScope scope = own(RmmAllocationScope.open());
    assertThrows(IllegalStateException.class, RmmAllocationScope::open);
    for (int i = 0; i < 50; i++) {
      inThreads(1, unused -> {
        assertThrows(IllegalStateException.class, scope::close);
        assertEquals(0, RmmAllocationScope.open().getPeakBytes());
        Rmm.alloc(1).close();
      });
    }
  }
}
