package rmmrs.internal.holders;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import rmmrs.internal.sites.CallSite;

/** The buffers that have a call site, a task and a use in common. */
public final class Share {
  /** Beyond this many shares, a smaller buffer than one part in this many loses its task, and then its call site. */
  private static final int MOST_SHARES = 8192;

  public Use use;
  /** Null outside any task. */
  public String task;
  /** Null if there is not even an estimate. */
  public CallSite site;
  public boolean isEstimate;
  /** The class of spark-rapids' operator, and then those that it works for. These three are null in our own jar. */
  public List<String> operators;
  public String stage;
  public String thread;
  public long bytes;
  public long buffers;

  /** It needs no heap for each buffer. */
  static List<Share> of(Holding.Walk holdings) {
    CallSiteEstimator estimator = new CallSiteEstimator(holdings);
    Map<Share, Share> shares = new HashMap<>();
    Share[] spare = {new Share()};
    holdings.forEach(holding -> {
      Share key = spare[0];
      key.use = holding.use;
      key.task = holding.task;
      key.site = estimator.siteOf(holding);
      key.isEstimate = key.site != holding.site;
      if (shares.size() >= MOST_SHARES && holding.bytes < estimator.totalBytes / MOST_SHARES) {
        key.mergeWithOthers(shares);
      }
      Share share = shares.get(key);
      if (share == null) {
        share = key;
        shares.put(key, key);
        spare[0] = new Share();
      }
      share.bytes += holding.bytes;
      share.buffers++;
    });
    return new ArrayList<>(shares.values());
  }

  static long bytesOf(Collection<Share> shares) {
    return shares.stream().mapToLong(share -> share.bytes).sum();
  }

  private void mergeWithOthers(Map<Share, Share> known) {
    task = task == null || known.containsKey(this) ? task : "other tasks, too many to list";
    if (known.size() >= 2 * MOST_SHARES && !known.containsKey(this)) {
      site = null;
      isEstimate = false;
    }
  }

  /** By what the buffers have in common. */
  @Override
  public boolean equals(Object other) {
    Share that = other instanceof Share ? (Share) other : null;
    return that != null && use == that.use && isEstimate == that.isEstimate && Objects.equals(site, that.site)
        && Objects.equals(task, that.task) && Objects.equals(thread, that.thread);
  }

  @Override
  public int hashCode() {
    return 31 * Objects.hashCode(site) + Objects.hashCode(task);
  }
}
