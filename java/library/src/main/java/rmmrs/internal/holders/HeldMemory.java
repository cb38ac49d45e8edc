package rmmrs.internal.holders;

import java.util.Collections;
import java.util.List;

/** A resource, as the reports see it. */
public abstract class HeldMemory {
  volatile FailureReport lastFailure;

  /** What is open on a device at one moment. Taking it is quick; adding it up looks at every buffer. */
  public interface Census {
    /**
     * Works out the holders.
     *
     * @param others blocks to count too, though they may have been freed
     * @param isPresent whether the census is so fresh that what has ended by now had ended then
     */
    Holders addUp(List<Holding> others, boolean isPresent);
  }

  public abstract Census takeCensus();

  /** Null without a tracker. */
  public PeakHolders peakHolders() {
    return null;
  }

  public final Holders holdersNow() {
    return takeCensus().addUp(Collections.emptyList(), true);
  }
}
