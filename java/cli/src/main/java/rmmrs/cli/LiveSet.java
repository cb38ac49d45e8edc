package rmmrs.cli;

import java.util.Collection;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Collectors;

/** What was allocated at one moment: the totals and the largest blocks. */
final class LiveSet {
  final int allocations;
  final long bytes;
  final List<Allocation> largest;

  LiveSet(Collection<Allocation> live) {
    allocations = live.size();
    bytes = live.stream().mapToLong(allocation -> allocation.size).sum();
    largest = live.stream()
        .sorted(Comparator.<Allocation>comparingLong(a -> -a.size).thenComparingLong(a -> a.line))
        .limit(Analysis.LISTED)
        .collect(Collectors.toList());
  }
}
