package ai.rapids.cudf;

/** A cleaner that releases exactly once, however closing and leak cleaning race. */
abstract class OnceCleaner extends MemoryBuffer.MemoryBufferCleaner {
  /** The scope that it was made in, or null. */
  final RmmAllocationScope scope;

  OnceCleaner(ThreadState thread) {
    super(thread);
    scope = thread.scope;
  }

  /** {@code leaked} is true when the caller is not the object's user, and so not on the user's stream. */
  abstract void release(boolean leaked);

  /** The block that this cleaner frees; an empty one unless that came from a resource. */
  RmmAllocation toAllocation() {
    return new RmmAllocation(0, deviceBytes(), "");
  }

  @Override
  boolean isTakenAway() {
    return isClaimed();
  }

  @Override
  protected final boolean cleanImpl(boolean logErrorIfNotClean) {
    return releaseOnce(true, logErrorIfNotClean);
  }

  @Override
  final void cleanOnClose() {
    releaseOnce(false, false);
  }

  @Override
  public final boolean isClean() {
    return isClaimed();
  }

  /** Only a release may claim. One that came too early for the registration must leave it to the next. */
  @Override
  final void unregister() {}

  /** Until the release has finished, not merely begun. */
  @Override
  final boolean isHolding() {
    return true;
  }

  private boolean releaseOnce(boolean leaked, boolean log) {
    int slot = claim();
    if (slot < 0) {
      return false;
    }
    try {
      release(leaked);
    } finally {
      vacate(slot);
      if (log) {
        MemoryCleaner.log().error("A {} WAS LEAKED (ID: {})", this, id);
        logRefCountDebug("Leaked " + this);
      }
    }
    return true;
  }
}
