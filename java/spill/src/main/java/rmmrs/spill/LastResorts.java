package rmmrs.spill;

/** Counts the attempts that may overflow to host memory, so that one which fails knows if it was alone. */
final class LastResorts {
  private int underWay;
  private long begun;

  synchronized long begin() {
    begun++;
    return underWay++ > 0 ? -1 : begun;
  }

  /** Takes what {@link #begin} returned, and tells whether another was under way meanwhile. */
  synchronized boolean end(long ticket) {
    underWay--;
    return ticket != begun;
  }

  synchronized boolean haveEnded() {
    return underWay == 0;
  }
}
