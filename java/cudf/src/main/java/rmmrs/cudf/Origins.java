package rmmrs.cudf;

import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.atomic.AtomicReferenceArray;

/**
 * Decides which blocks get an {@link Origin} of their own. Taking a stack costs much less than reading it, so nearly
 * every large block has one taken, and it is read only for a failure or to spare the heap.
 */
final class Origins {
  /** A thread takes a stack once it has allocated this much since the last. Blocks in between share that one. */
  private static final long DISTANCE = 64 << 10;
  /** An unread stack has some kilobytes, so one that is still needed after this many more is read, and then shared. */
  private static final int MOST_UNREAD = 1024;

  private final ThreadLocal<Latest> latest = ThreadLocal.withInitial(Latest::new);
  private final AtomicReferenceArray<Origin> unread = new AtomicReferenceArray<>(MOST_UNREAD);
  private final AtomicInteger taken = new AtomicInteger();

  private static final class Latest {
    Origin origin;
    RunningTasks.Task task;
    long bytesSince;
  }

  /** For the thread that has allocated the block. */
  void assign(LiveBlocks.Block block) {
    Latest mine = latest.get();
    mine.bytesSince += block.size;
    block.isEstimate = mine.origin != null && mine.task == block.task && mine.bytesSince < DISTANCE;
    if (!block.isEstimate) {
      mine.origin = new Origin();
      mine.task = block.task;
      mine.bytesSince = 0;
      Origin oldest = unread.getAndSet(Math.floorMod(taken.getAndIncrement(), MOST_UNREAD), mine.origin);
      if (oldest != null && oldest.liveBlocks.get() > 0) {
        oldest.site();
      }
    }
    block.origin = mine.origin;
  }
}
