package rmmrs.internal.holders;

import java.util.Collections;
import java.util.List;

/** A resource, as the reports see it. */
public abstract class HeldMemory {
  final Object reporting = new Object();
  volatile FailureReport lastFailure;

  /** What is open on a device at one moment. Taking it is quick; adding it up looks at every buffer. */
  public interface Census {
    /** Works out the holders. The {@code others} are counted too, though they may have been freed. */
    Holders addUp(List<Holding> others);
  }

  /** {@code isPresent} promises that it is added up at once, so that what has ended by then had ended now. */
  public abstract Census takeCensus(boolean isPresent);

  /** A count that rises by at least one with each new buffer, and with nothing else. */
  public abstract long buffersMade();

  /** Null without a tracker. */
  public PeakHolders peakHolders() {
    return null;
  }

  public final Holders holdersNow() {
    return takeCensus(true).addUp(Collections.emptyList());
  }
}
