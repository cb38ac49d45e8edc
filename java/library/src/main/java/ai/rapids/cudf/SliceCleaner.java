package ai.rapids.cudf;

/** Drops the reference that a slice holds on its parent. */
final class SliceCleaner extends OnceCleaner {
  private MemoryBuffer parent;

  SliceCleaner(MemoryBuffer parent) {
    super(RmmAllocationScope.followedThread());
    this.parent = parent;
  }

  @Override
  void release(boolean leaked) {
    MemoryBuffer held = parent;
    parent = null;
    held.dropSliceReference(leaked);
  }

  @Override
  boolean isTakenAway() {
    MemoryBuffer held = parent;
    return held == null || held.isTakenAway();
  }

  @Override
  public void noWarnLeakExpected() {
    super.noWarnLeakExpected();
    MemoryBuffer held = parent;
    if (held != null) {
      held.noWarnLeakExpected();
    }
  }

  @Override
  public String toString() {
    return "SLICED BUFFER";
  }
}
