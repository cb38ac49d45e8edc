package ai.rapids.cudf;

import java.util.List;
import java.util.stream.Collectors;
import rmmrs.internal.holders.FailureReport;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.holders.Use;
import rmmrs.internal.leaks.LeakSearch;
import rmmrs.internal.spill.Account;
import rmmrs.internal.spill.Route;
import rmmrs.internal.spill.SpillSupport;
import rmmrs.internal.spill.Supervisor;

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
  public Object openTaskScope(String name) {
    RmmAllocationScope scope = new RmmAllocationScope(name);
    scope.join();
    return scope;
  }

  @Override
  public void supervise(Supervisor supervisor) {
    ThreadState.current().supervisor = supervisor;
  }

  @Override
  public Account chargeTo(Account account) {
    ThreadState thread = ThreadState.current();
    Account previous = thread.owners.account;
    thread.owners = thread.owners.withAccount(account);
    return previous;
  }

  @Override
  public Account accountOf(Object buffer) {
    return DeviceBlockCleaner.under((MemoryBuffer) buffer).owners.account;
  }

  @Override
  public void assign(Object buffer, Account account) {
    DeviceBlockCleaner.under((MemoryBuffer) buffer).assignTo(account);
  }

  @Override
  public Object sourceOf(Object buffer) {
    return DeviceBlockCleaner.under((MemoryBuffer) buffer).source;
  }

  @Override
  public Route routeOf(Object source) {
    return ((BlockSource) source).route();
  }

  @Override
  public Route findRoute(Object source) {
    return Reclaiming.findRoute((BlockSource) source);
  }

  @Override
  public Object allocateAgain(Object source, long size, Object stream) {
    StreamIdentity on = StreamIdentity.of((Cuda.Stream) stream);
    NativeResource own = source == null || routeOf(source).limits.isEmpty() ? null : (NativeResource) source;
    CurrentResource current = CurrentResource.get();
    return own == null || own.handleIfOpen() == 0 || current == null || current.entry.contains(own)
        ? CurrentResource.allocate(size, on) : DeviceMemoryBuffer.allocateFrom(own, size, on, ThreadState.current());
  }

  @Override
  public boolean isSlice(Object buffer) {
    return ((MemoryBuffer) buffer).cleaner instanceof SliceCleaner;
  }

  @Override
  public long bytesOfNativeClients(int device) {
    return BlockSource.bytesOfNativeClients(device);
  }

  @Override
  public void endViews(Object hostBuffer) {
    ((HostMemoryBuffer) hostBuffer).endViews();
  }

  @Override
  public boolean isCharged(Object buffer, Object scope) {
    return DeviceBlockCleaner.under((MemoryBuffer) buffer).owners.task == scope;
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
        .map(cleaner -> cleaner.describe(new Holding(), scope, cleaner.owners.named().describe(false))));
  }

  @Override
  public List<Holding> leftIn(Account account) {
    return ThreadStates.allCleaners().filter(DeviceBlockCleaner.class::isInstance).map(DeviceBlockCleaner.class::cast)
        .filter(block -> block.owners.account == account && block.isOpen()
            && (block.owners.task == null || block.owners.task.isClosed()))
        .map(block -> block.describe(new Holding(), account, null)).collect(Collectors.toList());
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
