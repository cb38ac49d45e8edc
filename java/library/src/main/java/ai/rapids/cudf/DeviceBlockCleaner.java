package ai.rapids.cudf;

import java.util.Collections;
import rmmrs.internal.holders.FailureReport;
import rmmrs.internal.leaks.LeakSearch;
import rmmrs.internal.sites.CallSiteSampler;
import rmmrs.internal.spill.SpillSupport;

/** Returns a block of device memory to the resource that made it. */
final class DeviceBlockCleaner extends BlockCleaner {
  final BlockSource source;
  private final long size;
  /** Null once the block has been freed. {@link #freeBlock} clears it too. */
  private StreamIdentity stream;
  private boolean isCharged;
  /** Whether a spill store owns it. */
  boolean isSpillable;

  DeviceBlockCleaner(ThreadState thread, BlockSource source, long size, StreamIdentity stream) {
    super(thread);
    this.source = source;
    this.size = size;
    this.stream = stream;
    origin = CallSiteSampler.isOn ? thread.sampler : null;
  }

  /** Returns the cleaner of the block that a buffer is or is part of, or null. */
  static DeviceBlockCleaner under(MemoryBuffer buffer) {
    return buffer.cleaner instanceof OnceCleaner ? ((OnceCleaner) buffer.cleaner).block() : null;
  }

  /** Counts a new buffer toward its scope's live bytes, and perhaps captures its call site. */
  void account(boolean chargesScope) {
    if (chargesScope && scope != null) {
      scope.add(size);
      isCharged = true;
      scope.notePeak();
    }
    noteCallSite(size, source);
  }

  @Override
  long obtain(ThreadState thread) {
    long leakedBytes = LeakSearch.FREED_BYTES.get();
    for (LeakSearch leaks = null; ;) {
      try {
        return obtainOrRefuse(thread);
      } catch (Refused refused) {
        if (thread.allocatorCallbacks > 0 || SpillSupport.willBeRetried.getAsBoolean()) {
          throw new OutOfMemoryError(refused.getMessage());
        }
        leaks = leaks == null ? new LeakSearch(MemoryCleaner.Daemon.INSTANCE, leakedBytes) : leaks;
        if (!leaks.findsRoom(size)) {
          throw new OutOfMemoryError(
              FailureReport.explain(refused.getMessage() + leaks.remark(), size, source, Collections.emptyList()));
        }
      }
    }
  }

  private long obtainOrRefuse(ThreadState thread) {
    for (int retries = 0; ; retries++) {
      try {
        return source.allocate(size, stream);
      } catch (OutOfMemoryError failure) {
        if (!thread.runDeferredReclaim(retries)) {
          return afterHandlers(failure, thread);
        }
      }
    }
  }

  private long afterHandlers(OutOfMemoryError failure, ThreadState thread) {
    if (failure instanceof Refused && source.overflowedBytes() >= 0 && SpillSupport.mayOverflow.getAsBoolean()) {
      do {
        try {
          return source.overflow(size, stream);
        } catch (Refused again) {
          failure = again;
        }
      } while (thread.allocatorCallbacks == 0 && SpillSupport.spillForOverflow.test(size));
    }
    throw failure;
  }

  /** After a stack overflow, another call goes on where this one stopped. */
  @Override
  void release(boolean leaked) {
    noteRelease(size);
    long announced = isCharged ? scope.announceFree(size) : 0;
    try {
      if (stream != null && address != 0) {
        freeBlock(source.pointer, address, size, stream.handle, leaked ? StreamIdentity.UNKNOWN_ID : stream.idHere());
      }
      stream = null;
      if (leaked) {
        LeakSearch.FREED_BYTES.addAndGet(size);
      }
    } finally {
      // Last, so that whoever sees an empty scope can have its memory.
      if (isCharged) {
        scope.refund(stream == null ? size : 0, announced);
        isCharged = stream != null;
      }
    }
  }

  @Override
  RmmAllocation toAllocation() {
    return new RmmAllocation(address, size, "");
  }

  @Override
  DeviceBlockCleaner block() {
    return this;
  }

  @Override
  long heldBytes() {
    return size;
  }

  @Override
  long deviceBytes() {
    return size;
  }

  @Override
  public String toString() {
    return "DEVICE BUFFER of " + size + " bytes at 0x" + Long.toHexString(address);
  }

  private native void freeBlock(long source, long address, long size, long streamHandle, long streamId);
}
