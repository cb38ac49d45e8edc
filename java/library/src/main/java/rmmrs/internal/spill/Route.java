package rmmrs.internal.spill;

import java.util.Collections;
import java.util.Comparator;
import java.util.List;

/** How the blocks of one resource relate to the spill store. */
public final class Route {
  /** Holds until the first store is installed. */
  public static final Route WITHOUT_STORE = new Route(0, false, false, false, Collections.emptyList());

  /** It holds for as long as {@link SpillSupport#routesVersion} is this. */
  public final int version;
  public final boolean isOnDevice;
  /** Whether they are blocks of the pool that the store spills for. */
  public final boolean sharesPool;
  /** Those between the resource and that pool. Their refusals do not reach the store's layer. */
  public final List<Limit> limits;
  private final boolean passesStore;

  public Route(int version, boolean isOnDevice, boolean sharesPool, boolean passesStore, List<Limit> limits) {
    this.version = version;
    this.isOnDevice = isOnDevice;
    this.sharesPool = sharesPool;
    this.passesStore = passesStore;
    this.limits = limits;
  }

  /** For a refusal that the store's layer has not seen. Returns whether to try again. */
  public boolean reclaim(long size, int retries) {
    SpillSupport.Reclaimer reclaimer = SpillSupport.reclaimer;
    if (reclaimer == null || limits.isEmpty()) {
      return false;
    }
    Limit tightest = limits.stream().min(Comparator.comparingLong(Limit::room)).get();
    boolean isThePools = !passesStore && tightest.room() / tightest.unit * tightest.unit >= size;
    return reclaimer.reclaim(isThePools ? null : tightest, size, retries);
  }
}
