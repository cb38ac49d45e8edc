package rmmrs.internal.spill;

/** A tenant's budget, as the allocations that are charged to it see it. */
public interface Account {
  /** Spills or waits until a block fits, and charges it. Returns null, or else why it is refused. */
  String charge(long size);

  /** Says that the block of a charge has been allocated. It allocates nothing. */
  void confirm();

  /** Undoes a charge. It allocates nothing. */
  void refund(long size);
}
