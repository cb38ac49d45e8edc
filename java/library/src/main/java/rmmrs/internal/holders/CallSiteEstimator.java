package rmmrs.internal.holders;

import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import rmmrs.internal.sites.CallSite;

/**
 * Gives a buffer without a call site that of its nearest open neighbour: the same thread made it, with about the same
 * size and at about the same time. Time is counted in the thread's buffers, by their ids. Samples that were freed are
 * left out, since they speak for temporaries.
 */
final class CallSiteEstimator {
  /** How many doublings a neighbour's size may be away, in the order that they are tried. */
  private static final int[] SIZE_DISTANCES = {0, 1, -1, 2, -2, 3, -3};
  /** A site reaches this many times as far as its own samples are spread, and a little farther. */
  private static final int REACH = 4;
  private static final int SHORTEST_REACH = 64;
  /** Beyond its reach, it may be blamed for one part in this many of all bytes, which is about two steps of growth. */
  private static final int PARTS = 32;

  private final Map<List<Object>, Neighbourhood> neighbourhoods = new HashMap<>();
  private final long spareBytes;

  private static final class Neighbourhood {
    final TreeMap<Long, Evidence> byId = new TreeMap<>();
    final Map<CallSite, Evidence> bySite = new HashMap<>();
  }

  /** The samples of one site in one neighbourhood. */
  private static final class Evidence {
    final CallSite site;
    long first = Long.MAX_VALUE;
    long last;
    long bytesBeyondReach;

    Evidence(CallSite site) {
      this.site = site;
    }
  }

  CallSiteEstimator(Collection<Holding> holdings) {
    spareBytes = holdings.stream().mapToLong(holding -> holding.bytes).sum() / PARTS;
    holdings.stream().filter(holding -> holding.site != null).forEach(sample -> {
      Neighbourhood around = neighbourhoods.computeIfAbsent(key(sample, 0), unused -> new Neighbourhood());
      Evidence evidence = around.bySite.computeIfAbsent(sample.site, Evidence::new);
      evidence.first = Math.min(evidence.first, sample.id);
      evidence.last = Math.max(evidence.last, sample.id);
      around.byId.put(sample.id, evidence);
    });
  }

  /** Returns a buffer's own call site, else an estimate, else null. */
  CallSite siteOf(Holding holding) {
    if (holding.site != null || holding.thread == null) {
      return holding.site;
    }
    Evidence distant = null;
    for (int sizeDistance : SIZE_DISTANCES) {
      Neighbourhood around = neighbourhoods.get(key(holding, sizeDistance));
      if (around != null) {
        long nearest = nearest(around.byId, holding.id);
        Evidence evidence = around.byId.get(nearest);
        if (Math.abs(nearest - holding.id) <= REACH * (evidence.last - evidence.first) + SHORTEST_REACH) {
          return evidence.site;
        }
        distant = distant == null ? evidence : distant;
      }
    }
    return distant != null && (distant.bytesBeyondReach += holding.bytes) <= spareBytes ? distant.site : null;
  }

  private static long nearest(TreeMap<Long, Evidence> samples, long id) {
    Long before = samples.floorKey(id);
    Long after = samples.ceilingKey(id);
    return after == null || before != null && id - before < after - id ? before : after;
  }

  private static List<Object> key(Holding holding, int sizeDistance) {
    return Arrays.asList(
        holding.thread, holding.use == Holding.Use.PINNED, Long.numberOfLeadingZeros(holding.bytes) - sizeDistance);
  }
}
