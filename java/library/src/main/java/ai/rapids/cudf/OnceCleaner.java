package ai.rapids.cudf;

import rmmrs.internal.FlightEvents;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.holders.PeakHolders;
import rmmrs.internal.holders.Use;
import rmmrs.internal.leaks.BufferObserver;
import rmmrs.internal.sites.CallSite;
import rmmrs.internal.sites.CallSiteSampler;

/** A cleaner that releases exactly once, however closing and leak cleaning race. */
abstract class OnceCleaner extends MemoryBuffer.MemoryBufferCleaner {
  /** Only its account ever changes. */
  ThreadOwners owners;
  /**
   * Its {@link CallSite}, else the {@link CallSiteSampler} that counts it, or null if call sites were off. One field
   * keeps a block's cleaner within a cache line.
   */
  Object origin;

  OnceCleaner(ThreadState thread) {
    super(thread);
    owners = thread.owners;
  }

  /** {@code leaked} is true when the caller is not the object's user, and so not on the user's stream. */
  abstract void release(boolean leaked);

  /** The block that this cleaner frees; an empty one unless that came from a resource. */
  RmmAllocation toAllocation() {
    return new RmmAllocation(0, deviceBytes(), "");
  }

  /** The block that it keeps on the device, or null. */
  DeviceBlockCleaner block() {
    return null;
  }

  /** The size of that block if this counts as its holder, as its own buffer and a pin do; else 0. */
  long heldBytes() {
    return 0;
  }

  final BufferObserver.Kind kind() {
    if (this instanceof SliceCleaner) {
      return block() == null ? BufferObserver.Kind.HOST_SLICE : BufferObserver.Kind.DEVICE_SLICE;
    }
    return block() == null ? BufferObserver.Kind.HOST : BufferObserver.Kind.DEVICE;
  }

  /** Whether it is a device buffer that its owners have yet to close. */
  final boolean isOpen() {
    return blocksShutdown() && !isLeakExpected() && !isClean();
  }

  /** Null unless it was captured. */
  final CallSite site() {
    Object known = origin;
    return known instanceof CallSite ? (CallSite) known : null;
  }

  /** For the thread that has made it, once it is registered. */
  final void noteCallSite(long size, BlockSource source) {
    CallSiteSampler sampler = (CallSiteSampler) origin;
    if (sampler != null && (sampler.countAllocation(size) || CallSiteSampler.capturesAll)) {
      captureIfDue(sampler, size, source);
    }
  }

  final void noteRelease(long size) {
    Object known = origin;
    if (known instanceof CallSiteSampler) {
      ((CallSiteSampler) known).countFree(size);
    }
  }

  /** Fills a holding in, for one that holds bytes. */
  final Holding describe(Holding holding, Object thread, String task) {
    DeviceBlockCleaner block = block();
    Use use = block != this ? Use.PINNED : block.isSpillable ? Use.SPILLABLE : Use.PLAIN;
    return holding.set(id, block.id, heldBytes(), use, task, site(), origin == null ? null : thread);
  }

  /** Says in lines of their own where its memory came from, if that is device memory. */
  final String describeCallSite() {
    if (block() == null) {
      return "";
    }
    CallSite site = heldBytes() > 0 ? site() : block().site();
    return site == null ? "\nIts call site was not captured; ai.rapids.cudf.call-sites=all captures every one"
        : (block() == this ? "\nIt was allocated\n" : heldBytes() > 0 ? "\nIt was pinned\n"
            : "\nThe buffer that it is part of was allocated\n") + site;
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
    boolean isDone = true;
    try {
      BufferObserver observer = BufferObserver.current;
      if (observer != null) {
        observer.onClosed(this, leaked);
      }
      release(leaked);
    } catch (StackOverflowError e) {
      // Giving up the claim takes no call. The daemon finishes the release once the object has been collected.
      isDone = false;
      slotPlusOne = slot + 1;
      throw e;
    } finally {
      if (isDone) {
        slots[slot] = null;
        if (log) {
          reportLeak();
        }
      }
    }
    return true;
  }

  private void reportLeak() {
    String callSite = describeCallSite();
    FlightEvents.record(FlightEvents.Kind.LEAK, toString(), heldBytes(), callSite.trim());
    MemoryCleaner.log().error("A {} WAS LEAKED (ID: {}){}", this, id, callSite);
    logRefCountDebug("Leaked " + this);
  }

  private void captureIfDue(CallSiteSampler sampler, long size, BlockSource source) {
    try {
      if (size > 0 && (sampler.isDue(size, source.growthStep) || CallSiteSampler.capturesAll)) {
        CallSite site = RmmAllocation.captureCallSite();
        sampler.countCapture(size, site.depth, source.growthStep);
        origin = site;
        PeakHolders peak = source.peakHolders();
        if (peak != null) {
          peak.onCapture(size);
        }
      }
    } catch (VirtualMachineError | LinkageError heapOrStackFull) {
      // The buffer is whole, and is worth more than its call site.
      return;
    }
  }
}
