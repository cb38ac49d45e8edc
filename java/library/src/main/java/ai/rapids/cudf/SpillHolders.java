package ai.rapids.cudf;

import java.util.List;
import rmmrs.internal.holders.FailureReport;
import rmmrs.internal.holders.HolderSupport;
import rmmrs.internal.holders.Holding;

/** Lets the spill jar mark its buffers and pins, and describe its failures and leaks. */
final class SpillHolders extends HolderSupport {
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
    return new Holding(memory.id, block == null ? memory.id : block.id, memory.length, Holding.Use.SPILLABLE, null,
        block == null ? null : block.site(), block == null || block.origin == null ? null : ThreadState.current());
  }

  @Override
  public List<Holding> openIn(Object scope) {
    return Holding.oncePerBlock(((RmmAllocationScope) scope).openCleaners().stream()
        .filter(cleaner -> cleaner.heldBytes() > 0).map(cleaner -> cleaner.toHolding(scope, false)));
  }

  @Override
  public String reportFailure(String message, long requestedBytes, List<Holding> rolledBack) {
    CurrentResource current = CurrentResource.get();
    return current == null ? message : FailureReport.explain(message, requestedBytes, current.entry, rolledBack);
  }
}
