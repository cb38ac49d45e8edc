package rmmrs.cudf;

import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;

/**
 * Who allocated each live block of an executor's pools. The native library calls this for each allocation and refusal
 * on a Java thread, and lists the frees, which this fetches before it looks at its table.
 *
 * <p>Those calls must never wait for a Java lock. spark-rapids takes such a thread to be stuck, and if it was the last
 * one at work, makes the tasks that wait for its memory split or fail.
 */
final class LiveBlocks {
  /** A census of this many blocks takes microseconds, so it is taken whenever anything has changed. */
  private static final int FEW_BLOCKS = 2048;
  /** One of more waits until one part in this many of the blocks or bytes has changed. */
  private static final int PARTS = 64;
  /** Where only the bytes have, it also waits some hundred times as long as it takes. */
  private static final long NANOS_PER_BLOCK = TimeUnit.MICROSECONDS.toNanos(2);

  /** Null unless failures are being explained. */
  static volatile LiveBlocks explaining;

  private final RunningTasks tasks;
  /** Null unless failures are being explained. */
  private final Origins origins;
  private final Map<Long, Block> blocks = new ConcurrentSkipListMap<>();
  private final LongAdder liveCount = new LongAdder();
  // Since the latest census.
  private final LongAdder blocksChanged = new LongAdder();
  private final LongAdder bytesChanged = new LongAdder();
  private volatile Census census;

  /** In the order of {@code watch.rs}. */
  enum Place { DEVICE, OVERFLOW, PINNED }

  static final class Block {
    static final Place[] PLACES = Place.values();

    final long size;
    final Place place;
    /** Null outside any task. */
    final RunningTasks.Task task;
    /** Null for a pinned block, and unless failures are being explained. */
    Origin origin;
    /** Whether its origin is that of an earlier block of its thread. */
    boolean isEstimate;

    Block(long size, Place place, RunningTasks.Task task) {
      this.size = size;
      this.place = place;
      this.task = task;
    }
  }

  LiveBlocks(RunningTasks tasks, boolean explainsFailures) {
    this.tasks = tasks;
    origins = explainsFailures ? new Origins() : null;
  }

  void start() {
    watch(this);
    explaining = origins == null ? null : this;
  }

  void stop() {
    explaining = null;
    watch(null);
  }

  /** Adds to what the calling thread's last refusal says, if failures are being explained. */
  static void remarkOnRefusal(String remark) {
    LiveBlocks blocks = explaining;
    Refusal last = blocks == null ? null : blocks.tasks.currentRefusal();
    if (last != null) {
      last.explanation += remark;
    }
  }

  Census takeCensus() {
    fetchFrees();
    return new Census(blocks.values().toArray(new Block[0]));
  }

  private void onAllocation(long number, long size, int place) {
    Block block = new Block(size, Block.PLACES[place], tasks.current());
    if (origins != null && block.place != Place.PINNED) {
      origins.assign(block);
    }
    fetchFrees();
    blocks.put(number, block);
    count(block, 1);
  }

  /** When a task fails, spark-rapids has long closed its buffers, so any refusal may be the last chance to look. */
  private void onRefusal(String explanation, long liveBytes) {
    if (origins != null) {
      tasks.noteRefusal(new Refusal(explanation, recentCensus(), liveBytes));
    }
  }

  private Census recentCensus() {
    fetchFrees();
    long live = liveCount.sum();
    Census last = census;
    if (last != null && blocksChanged.sum() <= (live <= FEW_BLOCKS ? 0 : live / PARTS)
        && (bytesChanged.sum() <= last.bytes / PARTS || System.nanoTime() - last.takenAt < live * NANOS_PER_BLOCK)) {
      return last;
    }
    // A thread that is refused meanwhile takes its own.
    census = null;
    blocksChanged.reset();
    bytesChanged.reset();
    Census fresh = takeCensus();
    census = fresh;
    return fresh;
  }

  private void fetchFrees() {
    for (long number = nextFreed(); number != 0; number = nextFreed()) {
      Block block = blocks.remove(number);
      if (block != null) {
        count(block, -1);
      }
    }
  }

  private void count(Block block, int sign) {
    if (block.task != null) {
      block.task.stage.add(block.place, sign * block.size);
    }
    if (block.origin != null) {
      block.origin.liveBlocks.addAndGet(sign);
      liveCount.add(sign);
      blocksChanged.increment();
      bytesChanged.add(block.size);
    }
  }

  private static native void watch(LiveBlocks blocks);

  /** Returns 0 if there is none. */
  private static native long nextFreed();
}
