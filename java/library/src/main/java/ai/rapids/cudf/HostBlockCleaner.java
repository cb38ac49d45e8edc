package ai.rapids.cudf;

import java.util.function.LongConsumer;
import java.util.function.LongSupplier;

/** Returns a block of host memory to where it came from. */
final class HostBlockCleaner extends BlockCleaner {
  private final String description;
  private final LongSupplier allocator;
  private final LongConsumer deallocator;

  private HostBlockCleaner(ThreadState thread, String description, LongSupplier allocator, LongConsumer deallocator) {
    super(thread);
    this.description = description;
    this.allocator = allocator;
    this.deallocator = deallocator;
  }

  /** Returns null if the allocator returns {@link #NO_BLOCK}. */
  static HostMemoryBuffer newBuffer(String description, long size, LongSupplier allocator, LongConsumer deallocator) {
    ThreadState thread = ThreadState.current();
    return new HostBlockCleaner(thread, description, allocator, deallocator)
        .allocate(thread, (cleaner, unused) -> new HostMemoryBuffer(cleaner.address, size, cleaner, false));
  }

  @Override
  long obtain(ThreadState thread) {
    return allocator.getAsLong();
  }

  @Override
  void release(boolean leaked) {
    if (address != 0) {
      deallocator.accept(address);
    }
  }

  @Override
  public String toString() {
    return description;
  }
}
