package ai.rapids.cudf;

import java.io.File;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;

/**
 * Counts live bytes and their peaks exactly, by the sizes that were asked for.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmTrackingResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  /** What {@link RmmLogging} has this layer log to, or null. */
  volatile File logFile;
  /** The hidden layer that lists blocks, or null. */
  private final NativeResource listing;

  /**
   * Starts counting from 0.
   *
   * @param alignment has no effect on the counts
   */
  public RmmTrackingResourceAdaptor(C wrapped, long alignment) {
    this(wrapped, checked(wrapped, alignment), null);
  }

  private RmmTrackingResourceAdaptor(C wrapped, NativeResource upstream, NativeResource listing) {
    super(wrapped, upstream.tracked());
    this.listing = listing;
  }

  /**
   * Creates a tracker that keeps a record of each block, which makes it slower. It can list blocks that are not
   * buffers, such as the regions of a pool above it, and where each was allocated.
   */
  public static <C extends RmmDeviceMemoryResource> RmmTrackingResourceAdaptor<C> withRecords(
      C wrapped, boolean captureStacks) {
    NativeResource listing = NativeResource.of(wrapped).adapt(
        (owner, upstream) -> NativeToolbox.newListing(owner, upstream,
            captureStacks ? RmmAllocation::describeCaller : null));
    // It has nothing to release, and no user needs its handle.
    listing.close();
    return new RmmTrackingResourceAdaptor<>(wrapped, listing, listing);
  }

  private static NativeResource checked(RmmDeviceMemoryResource wrapped, long alignment) {
    if (alignment < 0) {
      throw new IllegalArgumentException("The alignment must not be negative, but is " + alignment);
    }
    return NativeResource.of(wrapped);
  }

  /** Returns the bytes that are live now. */
  public long getTotalBytesAllocated() {
    return layer.totalBytes();
  }

  /** Returns the most bytes that were ever live. */
  public long getMaxTotalBytesAllocated() {
    return layer.peakBytes();
  }

  /** Returns the peak of a counter that follows allocations and frees, and may go below zero. */
  public long getScopedMaxTotalBytesAllocated() {
    return layer.scopedPeakBytes();
  }

  /** Sets that counter, and its peak, to a value. */
  public void resetScopedMaxTotalBytesAllocated(long initValue) {
    layer.resetScope(initValue);
  }

  /** Lists by address the open buffers that this tracker counts, or all its blocks if it keeps records. */
  public List<RmmAllocation> getOutstandingAllocations() {
    List<RmmAllocation> blocks = new ArrayList<>();
    if (listing == null) {
      MemoryCleaner.shutdownBlockers().stream().filter(DeviceBlockCleaner.class::isInstance)
          .forEach(cleaner -> ((DeviceBlockCleaner) cleaner).addIfCountedBy(layer, blocks));
      blocks.sort(Comparator.comparingLong(RmmAllocation::getAddress));
      return blocks;
    }
    for (String row : NativeToolbox.readListing(listing, listing.pointer).split("\f")) {
      String[] cells = row.split(" ", 3);
      if (cells.length == 3) {
        blocks.add(new RmmAllocation(Long.parseUnsignedLong(cells[0]), Long.parseLong(cells[1]), cells[2]));
      }
    }
    return blocks;
  }

  /** Writes that list, unless it is empty, to the diagnostic log as a warning. */
  public void logOutstandingAllocations() {
    getOutstandingAllocations().forEach(block -> RmmDiagnostics.warn("outstanding: " + block));
  }

  /** Null stops logging. */
  void logTo(File file) {
    NativeToolbox.switchLog(layer, layer.pointer, file == null ? null : file.getPath());
    logFile = file;
  }

  @Override
  public String toString() {
    return "TRACK(" + wrapped + ")";
  }
}
