package rmmrs.internal.spill;

/** Hears of the allocations that one thread of a task makes in Java. */
public interface Supervisor {
  /** It may wait, and what it throws fails the allocation. */
  void beforeAllocation(long size, Route route);

  /** Follows each call above, whether or not there is a block. */
  void afterAllocation(boolean isServed);
}
