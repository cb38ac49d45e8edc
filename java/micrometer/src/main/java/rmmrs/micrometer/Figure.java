package rmmrs.micrometer;

import java.util.HashMap;
import java.util.Map;

/** What a gauge's name does not say: its meaning, and whether it is a total or a level. */
final class Figure {
  private static final Map<String, Figure> BY_NAME = new HashMap<>();

  static {
    level("poolSizeBytes", "The size that the pool may grow to, or the limit over the driver's pool");
    level("poolAllocatedBytes", "The device memory in live blocks, as it was asked for");
    level("poolPeakBytes", "The most device memory that has been allocated at once");
    level("poolGraphBytes", "The allocated memory that has been freed, but that CUDA graphs may still use");
    level("poolMaximumBytes", "The size that the pool may grow to");
    level("poolMappedBytes", "The memory that the pool holds, live or free");
    level("poolLiveBytes", "The used part of the pool's memory");
    level("poolFreeBytes", "The free part of the pool's memory");
    level("poolParkedBytes", "The pool's free memory that other libraries can have at once");
    level("poolLargestFreeBytes", "The pool's longest free range");
    level("poolChunkBytes", "The pool's unit of remapping");
    level("poolLanes", "The pairs of a thread and a stream that keep a cache of free memory");
    total("poolGrowths", "How often the pool took memory from its source");
    total("poolGrowthMillis", "The time that the pool took to grow");
    total("poolRefills", "How often a request went past its cache to the pool's shared memory");
    total("poolDrains", "How often all of the pool's caches were emptied");
    total("poolCrossStreamWaits", "How often a stream had to wait for others to reuse their memory");
    total("poolRemaps", "The allocations that needed a remap");
    total("poolRemappedBytes", "The memory that was remapped");
    total("poolRemapNanos", "The time that remapping took");

    level("overflowBytes", "The memory in live blocks that have overflowed to the host");
    level("overflowPeakBytes", "The most memory that has been in overflowed blocks at once");
    level("overflowHeldBytes", "The host memory that is pinned for overflow, live or idle");
    level("overflowLimitBytes", "The most host memory that could be pinned for overflow now");
    total("overflowCount", "The blocks that have overflowed");

    level("pinnedHeldBytes", "The host memory that the pinned pools hold");
    level("pinnedPeakHeldBytes", "The most host memory that the pinned pools have held at once");
    level("pinnedLiveBytes", "The memory in the pinned pools' live buffers");
    level("pinnedPeakBytes", "The most memory that has been in the pinned pools' live buffers at once");
    level("pinnedBudgetBytes", "The budget for pinned memory");
    total("pinnedFallbacks", "The requests for pinned memory that no pool served");
    total("pinnedFallbackBytes", "The size of the requests for pinned memory that no pool served");
    total("pinnedGrowthMillis", "The time that pinning took");

    level("spillableBytes", "The device memory in idle spillable buffers");
    level("spillHostBytes", "The spilled data in host memory");
    level("spillDiskBytes", "The spilled data on disk");
    level("waitingTasks", "The tasks that are waiting for memory or for their turn");
    total("spills", "The buffers that were copied off the device");
    total("spilledBytes", "The data that was copied off the device");
    total("spilledToDiskBytes", "The data that was written to spill files");
    total("droppedUnchangedBytes", "The data that left the device without a copy, since a spilled one existed");
    total("restoredBytes", "The spilled data that pins and reads have fetched");
    total("retries", "How often a retry block rolled back and ran again");
    total("splits", "How often a retry block split its input");
    total("waitMillis", "The time that tasks have waited for memory");
    total("leakedBuffers", "The buffers that tasks and tenants had left open at their end");

    level("budgetBytes", "The device memory that the tenant may use");
    level("deviceBytes", "The device memory that the tenant uses");
    level("peakBytes", "The most device memory that the tenant has used at once");
  }

  final String description;
  final boolean isTotal;

  private Figure(String description, boolean isTotal) {
    this.description = description;
    this.isTotal = isTotal;
  }

  /** Returns null for one that the library has gained since this jar was built. */
  static Figure named(String name) {
    return BY_NAME.get(name);
  }

  private static void level(String name, String description) {
    BY_NAME.put(name, new Figure(description, false));
  }

  private static void total(String name, String description) {
    BY_NAME.put(name, new Figure(description, true));
  }
}
