package ai.rapids.cudf;

import static ai.rapids.cudf.RmmAllocationMode.CUDA_MANAGED_MEMORY;
import static ai.rapids.cudf.RmmAllocationMode.POOL;

import java.io.File;
import java.util.Objects;

/** What {@link Rmm#reinitialize} sets up. Without any option, that is plain memory on the calling thread's device. */
public final class RmmOptions {
  int mode;
  // Null unless set.
  long[] initialPoolSize;
  long[] maximumPoolSize;
  long deviceHeadroom;
  int[] devices = {};
  boolean logging;
  File logFile;

  /** Chooses whether there is a pool. */
  public RmmOptions withPool(boolean enabled) {
    mode = enabled ? mode | POOL : mode & ~POOL;
    return this;
  }

  /** Chooses managed instead of device memory. */
  public RmmOptions withManagedMemory(boolean enabled) {
    mode = enabled ? mode | CUDA_MANAGED_MEMORY : mode & ~CUDA_MANAGED_MEMORY;
    return this;
  }

  /** Sets each pool's first size, which is otherwise half of its device's free memory. */
  public RmmOptions withInitialPoolSize(long bytes) {
    initialPoolSize = new long[] {RmmByteSize.checked(bytes)};
    return this;
  }

  /** Sets each pool's first size as text, such as {@code 1.5GiB}. */
  public RmmOptions withInitialPoolSize(String size) {
    return withInitialPoolSize(RmmByteSize.parse(size));
  }

  /** Sets the size that each pool may grow to, which is otherwise its device's memory, or unlimited if managed. */
  public RmmOptions withMaximumPoolSize(long bytes) {
    maximumPoolSize = new long[] {RmmByteSize.checked(bytes)};
    return this;
  }

  /** Sets the size that each pool may grow to as text, such as {@code 1.5GiB}. */
  public RmmOptions withMaximumPoolSize(String size) {
    return withMaximumPoolSize(RmmByteSize.parse(size));
  }

  /** Sets how much of the device a pool that remaps leaves free when it grows beyond its first size. */
  public RmmOptions withDeviceHeadroom(long bytes) {
    deviceHeadroom = RmmByteSize.checked(bytes);
    return this;
  }

  /** Chooses the devices. A single one is adopted by all threads; for several see {@link RmmDevices}. */
  public RmmOptions withDevices(int... ordinals) {
    devices = ordinals.clone();
    return this;
  }

  /** Chooses whether to log allocations, to the file that {@code RMM_LOG_FILE} names unless one is given. */
  public RmmOptions withLogging(boolean enabled) {
    logging = enabled;
    return this;
  }

  /** Logs allocations as {@link RmmLogging#enable(File)} does. */
  public RmmOptions withLogFile(File file) {
    logFile = Objects.requireNonNull(file, "file");
    return withLogging(true);
  }
}
