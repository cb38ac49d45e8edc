package rmmrs.spill;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.DeviceTest;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmOptions;
import java.util.ArrayList;
import java.util.List;
import org.junit.jupiter.api.Test;

class GrowingPoolTest extends DeviceTest {
  @Test
  void idleMemoryGoesBackWhileLiveDataStays() throws Exception {
    setProperty("ai.rapids.cudf.pool.decay", "20ms");
    Rmm.reinitialize(new RmmOptions().withPool(true).withInitialPoolSize(0).withMaximumPoolSize(GIB));
    Cuda.Stream stream = own(new Cuda.Stream(true));
    DeviceMemoryBuffer kept = own(Rmm.alloc(MIB, stream));
    fill(kept, 7, stream);
    inThreads(4, thread -> {
      for (int round = 0; round < 10; round++) {
        try (DeviceMemoryBuffer scratch = Rmm.alloc((thread + round) * MIB + 1, Cuda.DEFAULT_STREAM)) {
          fill(scratch, round, Cuda.DEFAULT_STREAM);
          assertFilled(scratch, round, Cuda.DEFAULT_STREAM);
        }
        Thread.sleep(5 * round);
      }
    });
    while (Rmm.getPoolSnapshot().getMappedBytes() > 20 * MIB) {
      Thread.sleep(10);
    }
    assertFilled(kept, 7, stream);
  }

  @Test
  void aPoolThatTheDeviceHoldsBelowItsMaximumSpills() {
    Rmm.reinitialize(new RmmOptions().withPool(true).withInitialPoolSize(32 * MIB).withMaximumPoolSize(GIB)
        .withDeviceHeadroom(Cuda.memGetInfo().total));
    SpillStore store = own(SpillStore.install(new SpillOptions().withHostLimit(GIB)));
    List<SpillableBuffer> buffers = new ArrayList<>();
    for (int index = 0; index < 40; index++) {
      buffers.add(own(store.allocate(index % 8 == 7 ? 24 * MIB : 300 * KIB * (1 + index % 5), null)));
    }
    for (SpillableBuffer buffer : buffers) {
      try (DeviceMemoryBuffer pinned = buffer.pin()) {
        assertTrue(pinned.getLength() > 0);
      }
    }
    assertEquals(32 * MIB, Rmm.getPoolSnapshot().getMappedBytes());
  }
}
