package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import rmmrs.internal.CallSite;
import rmmrs.internal.Holding;

/**
 * The buffers that have a call site, a task and a use in common.
 *
 * <p>Every buffer's size is known, so only call sites are ever estimated. A buffer without one takes that of its
 * nearest open neighbour: the same thread made it in the same task, with about the same size and at about the same
 * time. Samples that were freed are left out, since they speak for temporaries.
 */
final class Share {
  /** How many doublings a neighbour's size may be away, in the order that they are tried. */
  private static final int[] SIZE_DISTANCES = {0, 1, -1, 2, -2, 3, -3};

  final Holding.Use use;
  /** Null outside any task. */
  final String task;
  /** Null if there is not even an estimate. */
  final CallSite site;
  final boolean isEstimate;
  long bytes;
  long buffers;

  private Share(Holding holding, CallSite site) {
    use = holding.use;
    task = holding.task;
    this.site = site;
    isEstimate = site != holding.site;
  }

  static List<Share> of(Collection<Holding> holdings) {
    Map<List<Object>, TreeMap<Long, CallSite>> samples = new HashMap<>();
    holdings.stream().filter(holding -> holding.site != null).forEach(sample ->
        samples.computeIfAbsent(neighbourhood(sample, 0), unused -> new TreeMap<>()).put(sample.id, sample.site));
    Map<List<Object>, Share> shares = new HashMap<>();
    for (Holding holding : holdings) {
      CallSite site = holding.site != null || holding.thread == null ? holding.site : estimate(holding, samples);
      Share share = shares.computeIfAbsent(Arrays.asList(holding.use, holding.task, site, site == holding.site),
          unused -> new Share(holding, site));
      share.bytes += holding.bytes;
      share.buffers++;
    }
    return new ArrayList<>(shares.values());
  }

  static long bytesOf(Collection<Share> shares) {
    return shares.stream().mapToLong(share -> share.bytes).sum();
  }

  private static CallSite estimate(Holding holding, Map<List<Object>, TreeMap<Long, CallSite>> samples) {
    for (int distance : SIZE_DISTANCES) {
      TreeMap<Long, CallSite> neighbours = samples.get(neighbourhood(holding, distance));
      if (neighbours != null) {
        Long before = neighbours.floorKey(holding.id);
        Long after = neighbours.ceilingKey(holding.id);
        boolean isBefore = after == null || before != null && holding.id - before < after - holding.id;
        return neighbours.get(isBefore ? before : after);
      }
    }
    return null;
  }

  private static List<Object> neighbourhood(Holding holding, int distance) {
    return Arrays.asList(holding.thread, holding.task, holding.use == Holding.Use.PINNED,
        Long.numberOfLeadingZeros(holding.bytes) - distance);
  }
}
