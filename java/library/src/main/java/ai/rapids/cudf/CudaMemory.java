package ai.rapids.cudf;

import java.util.Arrays;

/** The driver's memory calls that lie outside any resource. They use the calling thread's device. */
public final class CudaMemory {
  /** Stands for the host where a device is expected. */
  public static final int HOST = -1;

  /** Options for pinned memory. */
  public enum Flag {
    /** Pinned for every device, not only the current one. */
    PORTABLE,
    /** Usable by kernels, at {@link CudaPointerInfo#getDeviceAddress()}. */
    MAPPED,
    /** Faster for the device to read, and very slow for the host to. Only for new allocations. */
    WRITE_COMBINED
  }

  /** Keeps memory pinned until it is closed. */
  public static final class Pin implements AutoCloseable {
    private final MemoryCleaner.Cleaner cleaner;

    private Pin(Runnable unpin) {
      cleaner = ActionCleaner.watch(this, "pin", unpin);
    }

    /** Waits for the device, and unpins the memory. */
    @Override
    public void close() {
      cleaner.clean(false);
      MemoryBuffer.keepReachable(this, null);
    }
  }

  private CudaMemory() {}

  /** Allocates pinned memory straight from the driver. */
  public static HostMemoryBuffer allocateHost(long size, Flag... flags) {
    if (RmmByteSize.checked(size) == 0) {
      return HostMemoryBuffer.allocateRaw(0);
    }
    int device = Cuda.getDevice();
    return HostBlockCleaner.newBuffer("PINNED HOST BUFFER", size,
        () -> hostAllocate(device, size, bits(flags)), address -> hostFree(device, address, size));
  }

  /** Pins a pageable buffer in place. The pin holds a reference to it. */
  public static Pin pin(HostMemoryBuffer buffer, Flag... flags) {
    SliceCleaner reference = new SliceCleaner(buffer);
    Runnable dropOnce = () -> {
      synchronized (buffer) {
        reference.release(false);
      }
    };
    buffer.retainForSlice(0, buffer.getLength());
    try {
      return pin(buffer.getAddress(), buffer.getLength(), dropOnce, flags);
    } catch (RuntimeException | Error e) {
      dropOnce.run();
      throw e;
    }
  }

  /** Pins host memory in place. It must stay allocated until the pin is closed. */
  public static Pin pin(long address, long size, Flag... flags) {
    return pin(address, size, () -> { }, flags);
  }

  private static Pin pin(long address, long size, Runnable afterwards, Flag... flags) {
    if (size <= 0 || Arrays.asList(flags).contains(Flag.WRITE_COMBINED)) {
      throw new IllegalArgumentException("Cannot pin " + size + " existing bytes as " + Arrays.toString(flags));
    }
    int device = Cuda.getDevice();
    boolean[] isPinned = {false};
    // Made first, so that nothing can fail between pinning and having an owner.
    Pin pin = new Pin(() -> {
      if (isPinned[0]) {
        unpinRange(device, address);
        isPinned[0] = false;
      }
      afterwards.run();
    });
    try {
      pinRange(device, address, size, bits(flags));
    } catch (RuntimeException | Error e) {
      pin.close();
      throw e;
    }
    isPinned[0] = true;
    return pin;
  }

  /** Tells the kind and extent of the memory at any address. */
  public static CudaPointerInfo describe(long address) {
    return new CudaPointerInfo(query(ThreadDevice.choice(), address));
  }

  /**
   * Queues a move of managed memory to a device or to {@link #HOST}. Other memory is left alone, and so is
   * all on a device without concurrent managed access.
   */
  public static void prefetch(long address, long size, int device, Cuda.Stream stream) {
    int choice = ThreadDevice.choice();
    StreamIdentity on = StreamIdentity.of(stream);
    prefetchRange(choice, address, size, device == HOST ? HOST : ThreadDevice.checked(device), on.handle, on.idHere());
  }

  private static int bits(Flag[] flags) {
    return Arrays.stream(flags).distinct().mapToInt(flag -> 1 << flag.ordinal()).sum();
  }

  private static native long hostAllocate(int choice, long size, int flags);

  private static native void hostFree(int device, long address, long size);

  private static native void pinRange(int choice, long address, long size, int flags);

  private static native void unpinRange(int device, long address);

  private static native long[] query(int choice, long address);

  private static native void prefetchRange(int choice, long address, long size, int device, long handle, long id);
}
