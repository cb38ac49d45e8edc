package rmmrs.spill;

import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.holders.Holders;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.spill.SpillSupport;

/** What a task has left open. */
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
    if (buffers == 0) {
      return NONE;
    }
    SpillSupport support = SpillSupport.get();
    List<Holding> holdings = support.openIn(task.scope);
    Set<Long> counted = holdings.stream().map(holding -> holding.block).collect(Collectors.toSet());
    for (SpillableBuffer left : task.spillables) {
      DeviceCopy copy = task.store.catalog.deviceCopyOf(left);
      if (left.length > 0 && (copy == null || !counted.contains(support.holdingOf(copy.memory).block))) {
        holdings.add(left.origin);
      }
    }
    Leaks leaks = new Leaks(buffers, holdings.stream().mapToLong(holding -> holding.bytes).sum(),
        holdings.isEmpty() ? null : Holders.describeCallSites(holdings));
    FlightEvents.record(FlightEvents.Kind.LEAK, buffers + " buffer(s) of " + task, leaks.bytes, leaks.callSites);
    return leaks;
  }
}
