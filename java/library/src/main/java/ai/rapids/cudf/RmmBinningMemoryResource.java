package ai.rapids.cudf;

import java.util.Set;
import java.util.concurrent.ConcurrentSkipListSet;

/**
 * Sends each request to the smallest bin that holds it, and larger ones to the wrapped resource.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmBinningMemoryResource<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  private static final int LARGEST_EXPONENT = 46;

  private final Set<Long> binSizes = new ConcurrentSkipListSet<>();

  /** Starts without bins. */
  public RmmBinningMemoryResource(C wrapped) {
    super(wrapped, NativeResource::newBinning);
  }

  /** Starts with a bin for each power of two from {@code 2^minSizeExponent} to {@code 2^maxSizeExponent}. */
  public RmmBinningMemoryResource(C wrapped, int minSizeExponent, int maxSizeExponent) {
    this(checked(wrapped, minSizeExponent, maxSizeExponent));
    for (int exponent = minSizeExponent; exponent <= maxSizeExponent; exponent++) {
      add(1L << exponent, null);
    }
  }

  private static <C> C checked(C wrapped, int min, int max) {
    if (min < 0 || min > max || max > LARGEST_EXPONENT) {
      throw new IllegalArgumentException(
          "The exponents must rise within 0 to " + LARGEST_EXPONENT + ", but are " + min + " and " + max);
    }
    return wrapped;
  }

  /**
   * Adds a bin of fixed-size blocks, which it takes from the wrapped resource as they are needed. Bins may be
   * added at any time, but those added before the first allocation are faster.
   *
   * @throws IllegalArgumentException if the size is not positive, or has a bin already
   */
  public void addBin(long allocationSize) {
    add(allocationSize, null);
  }

  /** Adds a bin that a resource serves. That stays the caller's, to be closed after this one. */
  public void addBin(long allocationSize, RmmDeviceMemoryResource binResource) {
    add(allocationSize, NativeResource.of(binResource));
  }

  /** Returns the bins' sizes in ascending order. */
  public long[] getBinSizes() {
    return binSizes.stream().mapToLong(Long::longValue).toArray();
  }

  private void add(long size, NativeResource bin) {
    layer.addBin(size, bin);
    binSizes.add(size);
  }

  @Override
  public String toString() {
    return "BINNING(" + wrapped + ", " + binSizes + ")";
  }
}
