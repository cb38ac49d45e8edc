package rmmrs.internal.holders;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import rmmrs.internal.sites.CallSite;

/** The buffers that have a call site, a task and a use in common. */
final class Share {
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
    CallSiteEstimator estimator = new CallSiteEstimator(holdings);
    Map<List<Object>, Share> shares = new HashMap<>();
    for (Holding holding : holdings) {
      CallSite site = estimator.siteOf(holding);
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
}
