package rmmrs.internal.spill;

/** Hears of the allocations that one thread of a task makes in Java. */
public interface Supervisor {
  /** It may wait, and what it throws fails the allocation. {@code account} may be null. */
  void beforeAllocation(long size, Route route, Account account);

  /** Follows each call above, whether or not there is a block. */
  void afterAllocation(boolean isServed);
}
