package rmmrs.cudf;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import rmmrs.cudf.LiveBlocks.Block;
import rmmrs.cudf.LiveBlocks.Place;
import rmmrs.cudf.RunningTasks.Task;
import rmmrs.internal.holders.Holders;
import rmmrs.internal.holders.Share;
import rmmrs.internal.holders.Use;
import rmmrs.internal.sites.CallSite;

/** The live blocks at one moment. Taking it is quick; adding it up reads their stacks. */
final class Census {
  final long takenAt = System.nanoTime();
  /** Without the pinned ones. */
  final long bytes;
  private final Block[] blocks;

  Census(Block[] blocks) {
    this.blocks = blocks;
    long sum = 0;
    for (Block block : blocks) {
      sum += block.origin == null ? 0 : block.size;
    }
    bytes = sum;
  }

  /** What the pool had beyond these blocks is native. Tasks are marked as they were {@code at} that time. */
  Holders addUp(long liveBytes, long at, Task failed) {
    Map<Share, Share> shares = new HashMap<>();
    Map<CallSite, List<String>> operators = new HashMap<>();
    for (Block block : blocks) {
      if (block.origin != null) {
        Share share = shares.computeIfAbsent(keyOf(block, at, failed), key -> key);
        share.operators = operators.computeIfAbsent(share.site, Origin::operatorsIn);
        share.bytes += block.size;
        share.buffers++;
      }
    }
    return new Holders(Seam.device, new ArrayList<>(shares.values()), Math.max(0, liveBytes - bytes), Use.DEVICE,
        Use.OVERFLOWED);
  }

  private Share keyOf(Block block, long at, Task failed) {
    Share key = new Share();
    key.use = block.place == Place.DEVICE ? Use.DEVICE : Use.OVERFLOWED;
    key.site = block.origin.site();
    key.isEstimate = block.isEstimate;
    key.thread = block.origin.thread;
    if (block.task != null) {
      key.stage = block.task.stage.name;
      key.task = block.task.name
          + (block.task == failed ? ", which failed" : block.task.hadEnded(at) ? ", which has ended" : "");
    }
    return key;
  }
}
