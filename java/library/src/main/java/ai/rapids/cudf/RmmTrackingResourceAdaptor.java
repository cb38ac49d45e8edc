package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import rmmrs.internal.holders.PeakHolders;

/**
 * Counts live bytes and their peaks exactly, by the sizes that were asked for.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmTrackingResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  final PeakHolders peakHolders = new PeakHolders(() -> layer.totalBytes(layer.pointer),
      () -> layer.peakBytes(layer.pointer), layer, MemoryCleaner.Daemon.INSTANCE);
  /** The hidden layer that lists blocks, or null. */
  private final NativeResource listing;

  /**
   * Starts counting from 0.
   *
   * @param alignment has no effect on the counts
   */
  public RmmTrackingResourceAdaptor(C wrapped, long alignment) {
    this(wrapped, checked(wrapped, alignment).wrap(NativeResource::newTracker), null);
  }

  RmmTrackingResourceAdaptor(C wrapped, NativeResource layer, NativeResource listing) {
    super(wrapped, layer);
    this.listing = listing;
    layer.tracker = this;
  }

  /**
   * Creates a tracker that keeps a record of each block, which makes it slower. It can list blocks that are not
   * buffers, such as the regions of a pool above it, and where each was allocated.
   */
  public static <C extends RmmDeviceMemoryResource> RmmTrackingResourceAdaptor<C> withRecords(
      C wrapped, boolean captureStacks) {
    NativeResource listing = NativeResource.of(wrapped)
        .wrap(upstream -> upstream.newListing(captureStacks ? RmmAllocation::describeCaller : null));
    if (captureStacks) {
      listing.noteJavaReference();
    }
    // It has nothing to release, and no user needs its handle.
    listing.close();
    return new RmmTrackingResourceAdaptor<>(wrapped, listing.wrap(NativeResource::newTracker), listing);
  }

  private static NativeResource checked(RmmDeviceMemoryResource wrapped, long alignment) {
    if (alignment < 0) {
      throw new IllegalArgumentException("The alignment must not be negative, but is " + alignment);
    }
    return NativeResource.of(wrapped);
  }

  /** Returns the bytes that are live now. */
  public long getTotalBytesAllocated() {
    return layer.totalBytes(layer.pointer);
  }

  /** Returns the most bytes that were ever live. */
  public long getMaxTotalBytesAllocated() {
    return layer.peakBytes(layer.pointer);
  }

  /** Returns the peak of a counter that follows allocations and frees, and may go below zero. */
  public long getScopedMaxTotalBytesAllocated() {
    return layer.scopedPeak(layer.pointer);
  }

  /** Sets that counter, and its peak, to a value. */
  public void resetScopedMaxTotalBytesAllocated(long initValue) {
    layer.resetScope(layer.pointer, initValue);
  }

  /** Lists by address the open buffers that this tracker counts, or all its blocks if it keeps records. */
  public List<RmmAllocation> getOutstandingAllocations() {
    List<RmmAllocation> blocks = new ArrayList<>();
    if (listing != null) {
      listing.listBlocks((address, size, stack) -> blocks.add(new RmmAllocation(address, size, stack)));
      return blocks;
    }
    for (MemoryCleaner.Cleaner open : MemoryCleaner.shutdownBlockers()) {
      if (open instanceof DeviceBlockCleaner && layer.seesBlocksOf(((DeviceBlockCleaner) open).source)) {
        blocks.add(((DeviceBlockCleaner) open).toAllocation());
      }
    }
    blocks.sort(Comparator.comparingLong(RmmAllocation::getAddress));
    return blocks;
  }

  /** Writes that list, unless it is empty, to the diagnostic log as a warning. */
  public void logOutstandingAllocations() {
    getOutstandingAllocations().forEach(block -> RmmDiagnostics.warn("outstanding: " + block));
  }

  @Override
  public String toString() {
    return "TRACK(" + wrapped + ")";
  }
}
