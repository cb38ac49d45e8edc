package ai.rapids.cudf;

import java.util.Objects;

/**
 * Memory from your own functions, on the current device. They run on the thread that allocates or frees, and
 * what they throw reaches its caller. The stream that they are given is valid during the call.
 */
public class RmmCallbackMemoryResource extends NativeLeaf {
  /** Supplies memory. */
  @FunctionalInterface
  public interface Allocator {
    /** Returns an address that is a multiple of 256. For no memory, returns 0 or throws OutOfMemoryError. */
    long allocate(long size, Cuda.Stream stream);
  }

  /** Takes memory back. */
  @FunctionalInterface
  public interface Deallocator {
    /** Frees a block that work queued on the stream may still use. */
    void deallocate(long address, long size, Cuda.Stream stream);
  }

  /** Called from callbacks.rs. */
  private static final class Bridge {
    private final Allocator allocator;
    private final Deallocator deallocator;
    private final int device = Cuda.getDevice();

    Bridge(Allocator allocator, Deallocator deallocator) {
      this.allocator = Objects.requireNonNull(allocator, "allocator");
      this.deallocator = Objects.requireNonNull(deallocator, "deallocator");
    }

    long allocate(long size, long handle, long id) {
      ThreadState thread = ThreadState.current();
      thread.allocatorCallbacks++;
      try {
        return ThreadDevice.callOn(device,
            () -> allocator.allocate(size, new Cuda.Stream(new StreamIdentity(handle, id), false)));
      } catch (OutOfMemoryError e) {
        // As a plain shortage, which the layers above can answer with a retry.
        return 0;
      } finally {
        thread.allocatorCallbacks--;
      }
    }

    void free(long address, long size, long handle, long id) {
      ThreadDevice.runOn(device,
          () -> deallocator.deallocate(address, size, new Cuda.Stream(new StreamIdentity(handle, id), false)));
    }
  }

  /** Creates the resource. */
  public RmmCallbackMemoryResource(Allocator allocator, Deallocator deallocator) {
    super(choice -> NativeResource.newCallback(choice, new Bridge(allocator, deallocator)));
    layer.noteJavaReference();
  }

  @Override
  public String toString() {
    return "CALLBACK()";
  }
}
