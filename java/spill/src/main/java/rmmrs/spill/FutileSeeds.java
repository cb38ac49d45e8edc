package rmmrs.spill;

/**
 * The low priorities at which a search has passed over many buffers, because unspillable data lies around them. Later
 * searches look there only at those that have become idle since. The catalog guards this.
 *
 * <p>Closing that data tells nobody. So this is forgotten once much less memory is unspillable, and in any case once so
 * many searches have used it that looking again adds only a few buffers to each.
 */
final class FutileSeeds {
  private static final int FEWEST = 128;
  private static final int BUFFERS_PER_SEARCH = 16;
  private static final int PARTS_OF_UNSPILLABLE = 16;

  /** The highest of those priorities. */
  long upTo;
  long listings;
  /** The lowest priority that a search must still look at. */
  long lowest;
  private long size;
  private long unspillable;
  private int searchesLeft;

  void onListed(long priority) {
    lowest = Math.min(lowest, priority);
  }

  /** Counts as a use. */
  boolean holdsFor(VictimSearch.Need need) {
    searchesLeft = need.unspillable < unspillable - unspillable / PARTS_OF_UNSPILLABLE ? 0 : searchesLeft;
    unspillable = Math.max(unspillable, need.unspillable);
    return need.size >= size && searchesLeft > 0 && searchesLeft-- > 0;
  }

  /** For a search that has found no use for {@code passed} buffers, and for none up to a priority. */
  void note(VictimSearch.Need need, boolean wasUsed, int passed, long priority) {
    if (wasUsed ? priority < upTo || need.size > size && passed < FEWEST : passed < FEWEST) {
      return;
    }
    searchesLeft = (wasUsed ? searchesLeft : 0) + passed / BUFFERS_PER_SEARCH;
    unspillable = wasUsed ? unspillable : need.unspillable;
    size = need.size;
    upTo = priority;
    lowest = priority;
    listings = need.listingsSeen;
  }

  void forget() {
    searchesLeft = 0;
  }
}
