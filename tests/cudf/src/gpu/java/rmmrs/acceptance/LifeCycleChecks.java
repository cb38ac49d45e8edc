package rmmrs.acceptance;

import static rmmrs.acceptance.Checks.require;
import static rmmrs.acceptance.Pools.MIB;
import static rmmrs.acceptance.Pools.SIZE;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmDeviceMemoryResource;
import ai.rapids.cudf.RmmTrackingResourceAdaptor;
import rmmrs.acceptance.Pools.Mode;
import rmmrs.cudf.CudfPool;

/** When our pool comes and goes. These read the card's free memory, so nothing else may use the card meanwhile. */
final class LifeCycleChecks {
  /** What the driver may keep for itself. Losing one small chunk a cycle would be far more. */
  private static final long SLACK = 32 * MIB;

  private LifeCycleChecks() {}

  static void managedMemoryStaysNvidias() {
    for (int mode : new int[] {RmmAllocationMode.CUDA_DEFAULT, RmmAllocationMode.POOL, RmmAllocationMode.ARENA}) {
      Rmm.initialize(mode | RmmAllocationMode.CUDA_MANAGED_MEMORY, null, 64 * MIB);
      try (DeviceMemoryBuffer buffer = Stamps.allocate(MIB, 1)) {
        Stamps.verify(buffer, 1);
        require(CudfPool.getSnapshot() == null, "Managed memory got our pool in mode " + mode);
      } finally {
        Rmm.shutdown();
      }
    }
  }

  static void memoryReturnsEveryTime() {
    long free = freeAfterWarmUp();
    for (int cycle = 0; cycle < 100; cycle++) {
      Pools.in(Mode.values()[cycle % Mode.values().length], null, unused -> {
        try (DeviceMemoryBuffer buffer = Stamps.allocate(SIZE / 2, 2)) {
          Cuda.deviceSynchronize();
          require(Pools.snapshot().getLiveBytes() >= buffer.getLength(), "Our pool did not serve the buffer");
          require(takenSince(free) >= buffer.getLength() - SLACK, "The card's free memory does not show the buffer");
        }
      });
      require(CudfPool.getSnapshot() == null, "There is still a pool after cycle " + cycle);
      require(takenSince(free) <= SLACK, takenSince(free) + " bytes are missing after cycle " + cycle);
    }
  }

  /** {@code Rmm.shutdown} refuses while Java holds a buffer, so this takes the chain apart itself. */
  static void aReleasedPoolKeepsItsBlocks() {
    long free = freeAfterWarmUp();
    Rmm.initialize(RmmAllocationMode.POOL, null, SIZE);
    RmmTrackingResourceAdaptor<RmmDeviceMemoryResource> tracker = Rmm.getTracker();
    try (DeviceMemoryBuffer survivor = Stamps.allocate(64 * MIB, 3)) {
      require(Pools.snapshot().getLiveBytes() >= survivor.getLength(), "Our pool did not serve the buffer");
      detachChain();
      try {
        tracker.getWrapped().close();
        Stamps.verify(survivor, 3);
        overwriteANewPool();
        Stamps.verify(survivor, 3);
      } finally {
        // A buffer is freed through the current chain, and the old tracker still leads to its pool.
        Rmm.setCurrentDeviceResource(tracker, null, true);
      }
    } finally {
      Rmm.shutdown();
    }
    require(takenSince(free) <= SLACK, takenSince(free) + " bytes are missing after the last block has gone");
  }

  /** cuDF frees a buffer to the current resource, whose tracker then has a wrong total. */
  static void aBufferGoesBackToItsOwner() {
    long free = freeAfterWarmUp();
    DeviceMemoryBuffer ofTheDriver = Stamps.allocate(256 * MIB + 8, 5);
    Rmm.initialize(RmmAllocationMode.POOL, null, SIZE);
    DeviceMemoryBuffer ofAnotherPool = Stamps.allocate(256 * MIB, 6);
    detachChain().close();
    Pools.in(Mode.CUDA_ASYNC, null, unused -> {
      Stamps.verify(ofTheDriver, 5);
      Stamps.verify(ofAnotherPool, 6);
      ofTheDriver.close();
      ofAnotherPool.close();
      require(Pools.snapshot().getLiveBytes() == 0, "The current pool has taken the buffers for its own");
    });
    require(takenSince(free) <= SLACK, takenSince(free) + " bytes have not gone back to their owners");
  }

  private static void overwriteANewPool() {
    Rmm.initialize(RmmAllocationMode.POOL, null, 2 * SIZE);
    try (DeviceMemoryBuffer nearlyAll = Stamps.allocate(2 * SIZE - 16 * MIB, 4)) {
      Cuda.deviceSynchronize();
      require(Pools.snapshot().getLiveBytes() >= nearlyAll.getLength(), "The new pool is not ours");
    } finally {
      detachChain().close();
    }
  }

  private static RmmDeviceMemoryResource detachChain() {
    return Rmm.setCurrentDeviceResource(null, Rmm.getCurrentDeviceResource(), true);
  }

  /** The driver keeps memory from the first use of a context, a stream and a kernel. */
  private static long freeAfterWarmUp() {
    Pools.in(Mode.POOL, null, unused -> {
      try (DeviceMemoryBuffer buffer = Stamps.allocate(4 * MIB, 1)) {
        Stamps.verify(buffer, 1);
      }
    });
    return Cuda.memGetInfo().free;
  }

  private static long takenSince(long free) {
    return free - Cuda.memGetInfo().free;
  }
}
