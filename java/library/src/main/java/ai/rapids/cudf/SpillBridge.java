package ai.rapids.cudf;

import java.util.List;
import rmmrs.internal.holders.FailureReport;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.holders.Use;
import rmmrs.internal.leaks.LeakSearch;
import rmmrs.internal.spill.SpillSupport;

/** Gives the spill jar what needs this package's access. */
final class SpillBridge extends SpillSupport {
  @Override
  public void attach(Reclaimer reclaimer) {
    Reclaiming.attach(reclaimer);
  }

  @Override
  public void detach() {
    Reclaiming.detach();
  }

  @Override
  public long chunkIfPlaced() {
    CurrentResource current = CurrentResource.get();
    return current == null ? -1 : current.entry.chunkIfPlaced();
  }

  @Override
  public long overflowedBytes() {
    CurrentResource current = CurrentResource.get();
    return current == null ? -1 : current.entry.overflowedBytes();
  }

  @Override
  public long[] growWindow(long[] query) {
    CurrentResource current = CurrentResource.get();
    return current == null ? null : current.entry.growWindow(query);
  }

  @Override
  public long windowIfFreed(long[] bounds, long size) {
    CurrentResource current = CurrentResource.get();
    return current == null ? 0 : current.entry.windowIfFreed(bounds, size);
  }

  @Override
  public void joinBehindOthers(Object scope) {
    ((RmmAllocationScope) scope).join(false);
  }

  @Override
  public void endViews(Object hostBuffer) {
    ((HostMemoryBuffer) hostBuffer).endViews();
  }

  @Override
  public boolean isCharged(Object buffer, Object scope) {
    MemoryCleaner.Cleaner cleaner = ((DeviceMemoryBuffer) buffer).cleaner;
    return cleaner instanceof DeviceBlockCleaner && ((DeviceBlockCleaner) cleaner).scope == scope;
  }

  @Override
  public void nameScope(Object scope, String name) {
    ((RmmAllocationScope) scope).name = name;
  }

  @Override
  public void markSpillable(Object buffer, boolean isSpillable) {
    DeviceBlockCleaner block = DeviceBlockCleaner.under((MemoryBuffer) buffer);
    if (block != null) {
      block.isSpillable = isSpillable;
    }
  }

  @Override
  public void markPin(Object slice) {
    ((SliceCleaner) ((MemoryBuffer) slice).cleaner).becomePin();
  }

  @Override
  public Holding holdingOf(Object buffer) {
    MemoryBuffer memory = (MemoryBuffer) buffer;
    DeviceBlockCleaner block = DeviceBlockCleaner.under(memory);
    return new Holding().set(memory.id, block == null ? memory.id : block.id, memory.length, Use.SPILLABLE, null,
        block == null ? null : block.site(), block == null || block.origin == null ? null : ThreadState.current());
  }

  @Override
  public List<Holding> openIn(Object scope) {
    return Holding.oncePerBlock(((RmmAllocationScope) scope).openCleaners().stream()
        .filter(cleaner -> cleaner.heldBytes() > 0)
        .map(cleaner -> cleaner.describe(new Holding(), scope, cleaner.scope.describe(false))));
  }

  @Override
  public String reportFailure(String message, long requestedBytes, List<Holding> rolledBack) {
    CurrentResource current = CurrentResource.get();
    return current == null ? message : FailureReport.explain(message, requestedBytes, current.entry, rolledBack);
  }

  @Override
  public LeakSearch searchForLeaks(long freedBytes) {
    return new LeakSearch(MemoryCleaner.Daemon.INSTANCE, freedBytes);
  }
}
