package ai.rapids.cudf;

import java.util.Collections;
import rmmrs.internal.holders.FailureReport;
import rmmrs.internal.leaks.LeakSearch;
import rmmrs.internal.sites.CallSiteSampler;
import rmmrs.internal.spill.Account;
import rmmrs.internal.spill.SpillSupport;

/** Returns a block of device memory to the resource that made it. */
final class DeviceBlockCleaner extends BlockCleaner {
  // Whom its release must refund.
  private static final byte SCOPE = 1;
  private static final byte TASK = 2;
  private static final byte ACCOUNT = 4;

  final BlockSource source;
  private final long size;
  /** Null once the block has been freed. {@link #freeBlock} clears it too. */
  private StreamIdentity stream;
  private byte charged;
  /** Whether a spill store owns it. */
  boolean isSpillable;

  DeviceBlockCleaner(ThreadState thread, BlockSource source, long size, StreamIdentity stream) {
    super(thread);
    this.source = source;
    this.size = size;
    this.stream = stream;
    origin = CallSiteSampler.isOn ? thread.sampler : null;
    // What a callback resource allocates is what the layers above it hand out, and they have charged it.
    if (owners.account != null && (thread.allocatorCallbacks > 0 || !source.route().isOnDevice)) {
      owners = owners.withAccount(null);
    }
  }

  /** Returns the cleaner of the block that a buffer is or is part of, or null. */
  static DeviceBlockCleaner under(MemoryBuffer buffer) {
    return buffer.cleaner instanceof OnceCleaner ? ((OnceCleaner) buffer.cleaner).block() : null;
  }

  /** Counts a new buffer toward its scopes' live bytes, and perhaps captures its call site. */
  void account(boolean chargesScopes) {
    if (chargesScopes && owners.scope != null) {
      owners.scope.charge(size);
      charged |= SCOPE;
    }
    if (chargesScopes && owners.task != null) {
      owners.task.charge(size);
      charged |= TASK;
    }
    if (owners.account != null) {
      owners.account.confirm();
    }
    noteCallSite(size, source);
  }

  /** For a block that exists already. */
  void assignTo(Account account) {
    ThreadOwners assigned = owners.withAccount(account);
    String refusal = account.charge(size);
    if (refusal != null) {
      throw new OutOfMemoryError(refusal);
    }
    owners = assigned;
    charged |= ACCOUNT;
    account.confirm();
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
      charge();
      int seen = thread.failuresSeenByStore;
      try {
        return allocateCharged(false);
      } catch (OutOfMemoryError failure) {
        boolean hasRoom = thread.failuresSeenByStore != seen ? thread.runDeferredReclaim(retries)
            : failure instanceof Refused && source.route().reclaim(size, retries);
        if (!hasRoom) {
          return afterHandlers(failure, thread);
        }
      }
    }
  }

  private long afterHandlers(OutOfMemoryError failure, ThreadState thread) {
    if (failure instanceof Refused && source.overflowedBytes() >= 0 && SpillSupport.mayOverflow.getAsBoolean()) {
      do {
        charge();
        try {
          return allocateCharged(true);
        } catch (Refused again) {
          failure = again;
        }
      } while (thread.allocatorCallbacks == 0 && SpillSupport.spillForOverflow.test(size));
    }
    throw failure;
  }

  /** Each try is charged by itself, so that a thread which waits for the pool leaves the budget to others. */
  private void charge() {
    String refusal = owners.account == null ? null : owners.account.charge(RmmByteSize.checked(size));
    if (refusal != null) {
      throw new Refused(refusal);
    }
  }

  private long allocateCharged(boolean asLastResort) {
    try {
      long block = asLastResort ? source.overflow(size, stream) : source.allocate(size, stream);
      charged = owners.account == null ? 0 : ACCOUNT;
      return block;
    } finally {
      if (charged == 0 && owners.account != null) {
        owners.account.refund(size);
      }
    }
  }

  /** After a stack overflow, another call goes on where this one stopped. */
  @Override
  void release(boolean leaked) {
    noteRelease(size);
    long announcedToScope = (charged & SCOPE) != 0 ? owners.scope.announceFree(size) : 0;
    long announcedToTask = (charged & TASK) != 0 ? owners.task.announceFree(size) : 0;
    try {
      if (stream != null && address != 0) {
        freeBlock(source.pointer, address, size, stream.handle, leaked ? StreamIdentity.UNKNOWN_ID : stream.idHere());
      }
      stream = null;
      if (leaked && (charged & ACCOUNT) == 0) {
        LeakSearch.FREED_BYTES.addAndGet(size);
      }
    } finally {
      if (charged != 0) {
        refund(leaked, announcedToScope, announcedToTask);
      }
    }
  }

  /** The scopes come last, so that whoever sees an empty one can have its memory. */
  private void refund(boolean leaked, long announcedToScope, long announcedToTask) {
    boolean isFreed = stream == null;
    if (isFreed && (charged & ACCOUNT) != 0) {
      owners.account.refund(size);
      charged ^= ACCOUNT;
      if (leaked) {
        LeakSearch.FREED_BYTES.addAndGet(size);
      }
    }
    if ((charged & SCOPE) != 0) {
      owners.scope.refund(isFreed ? size : 0, announcedToScope);
      charged ^= isFreed ? SCOPE : 0;
    }
    if ((charged & TASK) != 0) {
      owners.task.refund(isFreed ? size : 0, announcedToTask);
      charged ^= isFreed ? TASK : 0;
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
