package ai.rapids.cudf;

import java.util.function.Supplier;
import rmmrs.internal.VirtualThreads;

/**
 * Which device a thread is on. The driver knows that for a platform thread. A virtual thread changes its carrier, so
 * its device is kept here and passed to each native call.
 */
final class ThreadDevice {
  /** Tells a native call to use the adopted device, or else that of the OS thread. */
  static final int NO_CHOICE = -1;

  private ThreadDevice() {}

  /** Starts the backend, and returns the argument by which a native call finds the calling thread's device. */
  static int choice() {
    NativeLibrary.start();
    if (!VirtualThreads.isCurrent()) {
      return NO_CHOICE;
    }
    ThreadState thread = ThreadState.current();
    return thread.deviceOverrides == 0 && NativeCuda.adoptedDevice() >= 0 ? NO_CHOICE : thread.virtualDevice;
  }

  static void set(int device) {
    if (VirtualThreads.isCurrent()) {
      NativeCuda.openDevice(device);
      ThreadState.current().virtualDevice = device;
    } else {
      NativeCuda.setDevice(device);
    }
  }

  /** Moves the calling thread to a device for a moment, whichever device all threads have adopted. */
  static <T> T callOn(int device, Supplier<T> action) {
    if (checked(device) == Cuda.getDevice()) {
      NativeCuda.bindDevice(choice());
      return action.get();
    }
    ThreadState thread = ThreadState.current();
    boolean isVirtual = VirtualThreads.isCurrent();
    long binding = isVirtual ? 0 : NativeCuda.threadBinding();
    int outer = isVirtual ? thread.virtualDevice : NativeCuda.overrideDevice(device);
    thread.deviceOverrides++;
    try {
      set(device);
      return action.get();
    } finally {
      thread.deviceOverrides--;
      if (isVirtual) {
        thread.virtualDevice = outer;
      } else {
        NativeCuda.overrideDevice(outer);
        NativeCuda.restoreThreadBinding(binding);
      }
    }
  }

  static void runOn(int device, Runnable action) {
    callOn(device, () -> {
      action.run();
      return null;
    });
  }

  /** The size of a pool that nobody has sized. */
  static long halfOfFreeMemory(int device) {
    return callOn(device, Cuda::memGetInfo).free / 2 & -RmmByteSize.ALIGNMENT;
  }

  static int checked(int device) {
    NativeLibrary.startForAllocator();
    if (device < 0 || device >= Cuda.getDeviceCount()) {
      throw new IllegalArgumentException("There is no device " + device + "; the count is " + Cuda.getDeviceCount());
    }
    return device;
  }
}
