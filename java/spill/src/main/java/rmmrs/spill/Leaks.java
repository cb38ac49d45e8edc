package rmmrs.spill;

import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.holders.Holders;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.spill.SpillSupport;

/** What a task or a tenant has left open. */
final class Leaks {
  static final Leaks NONE = new Leaks(0, 0, null);

  final long buffers;
  final long bytes;
  /** Null without bytes. */
  final String callSites;

  private Leaks(long buffers, long bytes, String callSites) {
    this.buffers = buffers;
    this.bytes = bytes;
    this.callSites = callSites;
  }

  static Leaks of(MemoryTask task) {
    long buffers = task.scope.getOpenBuffers().size() + task.spillables.size();
    return buffers == 0 ? NONE : of(task, buffers, SpillSupport.get().openIn(task.scope), task.spillables);
  }

  /** What its running tasks have is theirs to close. */
  static Leaks of(TenantAccount tenant) {
    List<Holding> plain = SpillSupport.get().leftIn(tenant);
    List<SpillableBuffer> spillables =
        tenant.spillables.stream().filter(buffer -> !buffer.belongsToATask()).collect(Collectors.toList());
    long buffers = plain.size() + spillables.size();
    return buffers == 0 ? NONE : of(tenant, buffers, plain, spillables);
  }

  private static Leaks of(Object owner, long buffers, List<Holding> holdings, Collection<SpillableBuffer> spillables) {
    SpillSupport support = SpillSupport.get();
    Set<Long> counted = holdings.stream().map(holding -> holding.block).collect(Collectors.toSet());
    for (SpillableBuffer left : spillables) {
      DeviceCopy copy = left.device;
      if (left.length > 0 && (copy == null || !counted.contains(support.holdingOf(copy.memory).block))) {
        holdings.add(left.origin);
      }
    }
    Leaks leaks = new Leaks(buffers, holdings.stream().mapToLong(holding -> holding.bytes).sum(),
        holdings.isEmpty() ? null : Holders.describeCallSites(holdings));
    FlightEvents.record(FlightEvents.Kind.LEAK, buffers + " buffer(s) of " + owner, leaks.bytes, leaks.callSites);
    return leaks;
  }
}
