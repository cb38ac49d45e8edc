package ai.rapids.cudf;

import java.util.Objects;
import java.util.function.Supplier;

/**
 * One resource for each device. Every device starts with plain device memory.
 *
 * <p>Once a resource is set here for a device other than the one that {@link Rmm#initialize} adopted, no device is
 * adopted any more. Each thread then chooses with {@link Cuda#setDevice}, and {@link Rmm}'s allocations, counters and
 * handler are those of the calling thread's device. A buffer returns to its own device from any thread.
 */
public final class RmmDevices {
  private RmmDevices() {}

  /** Returns the resource of the calling thread's device. */
  public static RmmDeviceMemoryResource getResource() {
    return getResource(Cuda.getDevice());
  }

  /** Returns a device's resource. If none is set, that is plain memory, which closing leaves usable. */
  public static RmmDeviceMemoryResource getResource(int device) {
    CurrentResource current = CurrentResource.of(checked(device));
    return current == null ? plain(device) : current.resource;
  }

  /** Sets the resource of the calling thread's device; see {@link #setResource(int, RmmDeviceMemoryResource)}. */
  public static RmmDeviceMemoryResource setResource(RmmDeviceMemoryResource resource) {
    return setResource(Cuda.getDevice(), resource);
  }

  /**
   * Sets a device's resource, with a tracker on top if it has none.
   *
   * @return the previous resource, which is the caller's to close
   * @throws IllegalArgumentException if the resource was made on another device
   */
  public static RmmDeviceMemoryResource setResource(int device, RmmDeviceMemoryResource resource) {
    return swap(device, Objects.requireNonNull(resource, "resource"));
  }

  /** Returns the calling thread's device to plain memory; see {@link #resetResource(int)}. */
  public static RmmDeviceMemoryResource resetResource() {
    return resetResource(Cuda.getDevice());
  }

  /** Returns a device to plain memory, and gives back its previous resource, which is the caller's to close. */
  public static RmmDeviceMemoryResource resetResource(int device) {
    return swap(device, null);
  }

  /** Runs an action with the calling thread on a device, adopted or not; usually to make a resource or stream. */
  public static <T> T callOn(int device, Supplier<T> action) {
    checked(device);
    int before = Cuda.getDevice();
    if (before == device) {
      return action.get();
    }
    int outer = NativeCuda.overrideDevice(device);
    CurrentResource.VISITORS.incrementAndGet();
    try {
      NativeCuda.setDevice(device);
      return action.get();
    } finally {
      CurrentResource.VISITORS.decrementAndGet();
      NativeCuda.overrideDevice(outer);
      NativeCuda.setDevice(before);
    }
  }

  static int checked(int device) {
    NativeLibrary.startForAllocator();
    if (device < 0 || device >= Cuda.getDeviceCount()) {
      throw new IllegalArgumentException("There is no device " + device + "; the count is " + Cuda.getDeviceCount());
    }
    return device;
  }

  private static RmmDeviceMemoryResource swap(int device, RmmDeviceMemoryResource resource) {
    checked(device);
    RmmDeviceMemoryResource previous = CurrentResource.exclusively(() -> CurrentResource.installOn(device, resource));
    return previous == null ? plain(device) : previous;
  }

  private static RmmDeviceMemoryResource plain(int device) {
    return new RmmCudaMemoryResource(callOn(device, NativeResource::plain)) {
      @Override
      public void close() {}
    };
  }
}
