package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import rmmrs.internal.Holding;

/** What is open on a device at one moment. Taking it only copies the slots; reading it looks at every buffer. */
final class Census {
  final int device;
  final long nativeBytes;
  private final List<Registration[][]> threads = ThreadState.copySlots();

  Census(int device) {
    this.device = device;
    nativeBytes = Rmm.nativeClientBytes(device);
  }

  /**
   * Lists each block once. A pinned one is held by whoever pinned it first.
   *
   * @param others blocks to count too, though they may have been freed
   * @param isPresent whether the census is so fresh that what has ended by now had ended then
   */
  Collection<Holding> holdings(List<Holding> others, boolean isPresent) {
    Map<Long, Holding> byBlock = new HashMap<>();
    Map<BlockSource, Integer> devices = new HashMap<>();
    List<Holding> pins = new ArrayList<>();
    for (Registration[][] thread : threads) {
      for (Registration[] slots : thread) {
        for (Registration entry : slots) {
          OnceCleaner cleaner = entry != null && entry.cleaner.blocksShutdown() && entry.cleaner instanceof OnceCleaner
              ? (OnceCleaner) entry.cleaner : null;
          if (cleaner == null || cleaner.heldBytes() == 0
              || devices.computeIfAbsent(cleaner.block().source, BlockSource::device) != device) {
            continue;
          }
          Holding holding = cleaner.toHolding(thread, isPresent);
          if (holding.use == Holding.Use.PINNED) {
            pins.add(holding);
          } else {
            byBlock.put(holding.block, holding);
          }
        }
      }
    }
    pins.forEach(pin -> byBlock.merge(pin.block, pin, Census::firstPin));
    others.forEach(other -> byBlock.merge(other.block, other, Census::firstPin));
    return byBlock.values();
  }

  /** Lists the blocks that some buffers and pins of one task hold. */
  static List<Holding> holdingsOf(Collection<OnceCleaner> cleaners) {
    Map<Long, Holding> byBlock = new HashMap<>();
    cleaners.stream().filter(cleaner -> cleaner.heldBytes() > 0).map(cleaner -> cleaner.toHolding(cleaner.scope, false))
        .forEach(holding -> byBlock.merge(holding.block, holding, Census::firstPin));
    return new ArrayList<>(byBlock.values());
  }

  private static Holding firstPin(Holding known, Holding other) {
    return other.use == Holding.Use.PINNED && (known.use != Holding.Use.PINNED || other.id < known.id) ? other : known;
  }
}
