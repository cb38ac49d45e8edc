package ai.rapids.cudf;

import java.util.OptionalInt;

/** What the driver knows about an address. */
public final class CudaPointerInfo {
  /** The kinds of memory. */
  public enum Kind {
    /** Pageable host memory, or no memory at all. The other figures are then 0. */
    UNREGISTERED,
    /** Page-locked host memory. */
    PINNED,
    /** Device memory. */
    DEVICE,
    /** Memory that migrates on demand. */
    MANAGED
  }

  private final long[] figures;

  CudaPointerInfo(long[] figures) {
    this.figures = figures;
  }

  /** Returns the kind of memory. */
  public Kind getKind() {
    return Kind.values()[(int) figures[0]];
  }

  /** Returns where the driver's allocation starts. For a pooled buffer, that is the pool's range. */
  public long getBaseAddress() {
    return figures[1];
  }

  /** Returns the size of the driver's allocation. */
  public long getSize() {
    return figures[2];
  }

  /** Returns the device that it was allocated or pinned on. */
  public int getDevice() {
    return (int) figures[3];
  }

  /** Returns the address that a kernel uses for it, or 0 if none can. */
  public long getDeviceAddress() {
    return figures[4];
  }

  /** Returns the device, or {@link CudaMemory#HOST}, that it was last prefetched to. */
  public OptionalInt getLastPrefetchLocation() {
    return figures[5] < CudaMemory.HOST ? OptionalInt.empty() : OptionalInt.of((int) figures[5]);
  }
}
