package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import rmmrs.internal.holders.HeldMemory;
import rmmrs.internal.holders.Holders;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.leaks.Registration;
import rmmrs.internal.leaks.Slots;

/** Every thread's slots, read as the holders of one device. */
final class SlotCensus implements HeldMemory.Census {
  /** A copy is of one moment, but the heap may have no room for one of more slots. */
  private static final int MOST_SLOTS_COPIED = 1 << 16;

  private final int device;
  private final boolean isPresent;
  private final long nativeBytes;
  private final List<Registration[][]> threads;
  private RmmAllocationScope lastScope;
  private String lastTask;

  SlotCensus(int device, boolean isPresent) {
    this.device = device;
    this.isPresent = isPresent;
    List<ThreadState> states = ThreadStates.all();
    boolean copies = !isPresent || states.stream().mapToLong(Slots::capacity).sum() <= MOST_SLOTS_COPIED;
    threads = states.stream().map(copies ? Slots::copySegments : Slots::segments).collect(Collectors.toList());
    nativeBytes = BlockSource.bytesOfNativeClients(device);
  }

  @Override
  public synchronized Holders addUp(List<Holding> others) {
    // Only these can be seen twice, so only they need an object each.
    long[] otherBlocks = blocksOf(others);
    List<Holding> repeated = new ArrayList<>();
    forEachOpen((cleaner, thread) -> {
      if (cleaner.block() != cleaner || Arrays.binarySearch(otherBlocks, cleaner.id) >= 0) {
        repeated.add(cleaner.describe(new Holding(), thread, taskOf(cleaner.owners.named())));
      }
    });
    List<Holding> listed = Holding.oncePerBlock(Stream.concat(repeated.stream(), others.stream()));
    long[] listedBlocks = blocksOf(listed);
    Holding each = new Holding();
    return new Holders(device, action -> {
      listed.forEach(action);
      forEachOpen((cleaner, thread) -> {
        if (cleaner.block() == cleaner && Arrays.binarySearch(listedBlocks, cleaner.id) < 0) {
          action.accept(cleaner.describe(each, thread, taskOf(cleaner.owners.named())));
        }
      });
    }, nativeBytes);
  }

  /** Neighbouring slots are mostly of one scope, whose text is then made once. */
  private String taskOf(RmmAllocationScope scope) {
    if (scope != lastScope) {
      lastTask = scope == null ? null : scope.describe(isPresent);
      lastScope = scope;
    }
    return lastTask;
  }

  private static long[] blocksOf(List<Holding> holdings) {
    return holdings.stream().mapToLong(holding -> holding.block).sorted().toArray();
  }

  private void forEachOpen(BiConsumer<OnceCleaner, Object> action) {
    Map<BlockSource, Integer> devices = new HashMap<>();
    for (Registration[][] thread : threads) {
      for (Registration[] segment : thread) {
        for (Registration entry : segment) {
          OnceCleaner open = entry != null && entry.cleaner instanceof OnceCleaner ? (OnceCleaner) entry.cleaner : null;
          if (open != null && open.blocksShutdown() && open.heldBytes() > 0
              && devices.computeIfAbsent(open.block().source, BlockSource::device) == device) {
            action.accept(open, thread);
          }
        }
      }
    }
  }
}
