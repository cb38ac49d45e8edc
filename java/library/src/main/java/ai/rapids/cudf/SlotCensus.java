package ai.rapids.cudf;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import rmmrs.internal.holders.HeldMemory;
import rmmrs.internal.holders.Holders;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.leaks.Registration;
import rmmrs.internal.leaks.Slots;

/** A copy of every thread's slots, read as the holders of one device. */
final class SlotCensus implements HeldMemory.Census {
  private final int device;
  private final long nativeBytes;
  private final List<Registration[][]> threads =
      ThreadState.all().stream().map(Slots::copySegments).collect(Collectors.toList());

  SlotCensus(int device) {
    this.device = device;
    nativeBytes = BlockSource.bytesOfNativeClients(device);
  }

  @Override
  public Holders addUp(List<Holding> others, boolean isPresent) {
    Map<BlockSource, Integer> devices = new HashMap<>();
    Stream<Holding> open = threads.stream().flatMap(thread -> Slots.cleanersIn(thread)
        .filter(OnceCleaner.class::isInstance).map(OnceCleaner.class::cast)
        .filter(cleaner -> cleaner.blocksShutdown() && cleaner.heldBytes() > 0
            && devices.computeIfAbsent(cleaner.block().source, BlockSource::device) == device)
        .map(cleaner -> cleaner.toHolding(thread, isPresent)));
    return new Holders(device, Holding.oncePerBlock(Stream.concat(open, others.stream())), nativeBytes);
  }
}
