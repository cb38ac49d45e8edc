package rmmrs.internal.holders;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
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
  /** Beyond this many samples, only the first of each site in a neighbourhood is kept, so as to need little heap. */
  private static final int MOST_SAMPLES = 16_384;
  /** Pins and other buffers, by the bits of their size, with room for each distance on either side. */
  private static final int NEIGHBOURHOODS = 2 * (Long.SIZE + SIZE_DISTANCES.length);

  long totalBytes;
  private final Map<Object, Neighbourhood[]> threads = new HashMap<>();
  private int samples;

  private static final class Neighbourhood {
    final List<Sample> byId = new ArrayList<>();
    final Map<CallSite, Evidence> bySite = new HashMap<>();

    Sample nearest(long id) {
      int low = 0;
      for (int high = byId.size() - 1; low < high;) {
        int middle = (low + high) >>> 1;
        if (id - byId.get(middle).id < byId.get(middle + 1).id - id) {
          high = middle;
        } else {
          low = middle + 1;
        }
      }
      return byId.get(low);
    }
  }

  private static final class Sample {
    final long id;
    final Evidence evidence;

    Sample(long id, Evidence evidence) {
      this.id = id;
      this.evidence = evidence;
    }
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

  CallSiteEstimator(Holding.Walk holdings) {
    List<Neighbourhood> all = new ArrayList<>();
    holdings.forEach(holding -> {
      totalBytes += holding.bytes;
      if (holding.site != null) {
        Neighbourhood[] ofThread = threads.computeIfAbsent(holding.thread, unused -> new Neighbourhood[NEIGHBOURHOODS]);
        int index = indexOf(holding, 0);
        if (ofThread[index] == null) {
          ofThread[index] = new Neighbourhood();
          all.add(ofThread[index]);
        }
        add(holding, ofThread[index]);
      }
    });
    all.forEach(around -> around.byId.sort(Comparator.comparingLong(sample -> sample.id)));
  }

  /** Returns a buffer's own call site, else an estimate, else null. */
  CallSite siteOf(Holding holding) {
    Neighbourhood[] ofThread = holding.site != null || holding.thread == null ? null : threads.get(holding.thread);
    if (ofThread == null) {
      return holding.site;
    }
    Evidence distant = null;
    for (int sizeDistance : SIZE_DISTANCES) {
      Neighbourhood around = ofThread[indexOf(holding, sizeDistance)];
      if (around != null) {
        Sample nearest = around.nearest(holding.id);
        Evidence evidence = nearest.evidence;
        if (Math.abs(nearest.id - holding.id) <= REACH * (evidence.last - evidence.first) + SHORTEST_REACH) {
          return evidence.site;
        }
        distant = distant == null ? evidence : distant;
      }
    }
    return distant != null && (distant.bytesBeyondReach += holding.bytes) <= totalBytes / PARTS ? distant.site : null;
  }

  private void add(Holding sample, Neighbourhood around) {
    Evidence evidence = around.bySite.computeIfAbsent(sample.site, Evidence::new);
    if (samples++ < MOST_SAMPLES || evidence.first == Long.MAX_VALUE) {
      around.byId.add(new Sample(sample.id, evidence));
    }
    evidence.first = Math.min(evidence.first, sample.id);
    evidence.last = Math.max(evidence.last, sample.id);
  }

  private static int indexOf(Holding holding, int sizeDistance) {
    int size = Long.numberOfLeadingZeros(holding.bytes) - sizeDistance + SIZE_DISTANCES.length / 2;
    return 2 * size + (holding.use == Use.PINNED ? 1 : 0);
  }
}
