package rmmrs.bench;

import ai.rapids.cudf.Rmm;

/** Times every allocation and free directly under cuDF's tracker, so in the same way for every subject. */
final class AllocatorClock {
  /** Summed over all threads. */
  record Reading(long calls, long nanos, long longestNanos, long refusals, long poolRefusals, long refusalNanos) {}

  private AllocatorClock() {}

  /** Call before {@code Rmm.initialize}. Returns false for another release of librmm than the clock was built for. */
  static boolean install() {
    if (!Subject.CUDF_VERSION.startsWith("25.04.")) {
      return false;
    }
    // Loads cuDF's library.
    if (Rmm.isInitialized()) {
      throw new IllegalStateException("The tracker has been made already");
    }
    System.load(System.getProperty("rmmrs.bench.clock"));
    if (!rebind(Rmm.class)) {
      throw new IllegalStateException("cuDF's library does not export newTrackingResourceAdaptor");
    }
    return true;
  }

  /** What has been counted since the last reading. */
  static Reading take() {
    return new Reading(takeCalls(), takeNanos(), takeLongestNanos(), takeRefusals(), takePoolRefusals(),
        takeRefusalNanos());
  }

  private static native boolean rebind(Class<Rmm> rmm);

  private static native long takeCalls();

  private static native long takeNanos();

  private static native long takeLongestNanos();

  private static native long takeRefusals();

  private static native long takePoolRefusals();

  private static native long takeRefusalNanos();
}
