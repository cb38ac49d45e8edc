package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.LongConsumer;

/**
 * Accounts for the device buffers that one thread makes between {@link #open()} and {@link #close()}, usually for
 * one task. A buffer counts until it is closed, whichever thread does that. Figures can be read from any thread.
 */
public final class RmmAllocationScope implements AutoCloseable {
  // In the middle of an array, so that two threads' scopes never share a cache line.
  private static final int HELD = 8;
  private static final int PEAK = 9;
  private static final int FREED_ELSEWHERE = 10;
  private final AtomicLongArray bytes = new AtomicLongArray(19);

  private final Thread owner = Thread.currentThread();
  private final ThreadState thread;
  /** A thread's ids only rise, so a range of them is the scope's buffers. */
  private final long firstId;
  private volatile long lastId = Long.MAX_VALUE;
  private LongConsumer check;

  private RmmAllocationScope(ThreadState thread) {
    this.thread = thread;
    firstId = thread.nextId();
  }

  /**
   * Opens a scope on the calling thread.
   *
   * @throws IllegalStateException if the thread has an open one
   */
  public static RmmAllocationScope open() {
    ThreadState thread = ThreadState.current();
    if (thread.scope != null) {
      throw new IllegalStateException("This thread already has an open allocation scope");
    }
    thread.scope = new RmmAllocationScope(thread);
    return thread.scope;
  }

  /** Returns the bytes that the scope has allocated from a resource and that are not freed yet. */
  public long getLiveBytes() {
    long freed = bytes.get(FREED_ELSEWHERE);
    return bytes.get(HELD) - freed;
  }

  /** Returns the highest that {@link #getLiveBytes()} has been. */
  public long getPeakBytes() {
    return bytes.get(PEAK);
  }

  /**
   * Runs a check, or with null none, on the size of each allocation before it is made. What the check throws fails
   * that allocation. Only the scope's thread may set it.
   */
  public void setAllocationCheck(LongConsumer check) {
    requireOwner();
    this.check = check;
  }

  /**
   * Lists the scope's open device buffers, a slice as a buffer of 0 bytes at address 0. Those marked with
   * {@link MemoryBuffer#noWarnLeakExpected()} are meant to outlive it, and are left out.
   */
  public List<RmmAllocation> getOpenBuffers() {
    List<RmmAllocation> open = new ArrayList<>();
    openCleaners().forEach(cleaner -> open.add(cleaner.toAllocation()));
    return open;
  }

  /**
   * Frees what {@link #getOpenBuffers()} lists, behind all work that is queued on the device. No thread may be using
   * those buffers. Closing one afterwards does nothing, and copying or slicing it is an {@link AssertionError}.
   */
  public void freeOpenBuffers() {
    // Newest first, so that a slice goes before its parent.
    List<OnceCleaner> open = openCleaners();
    open.sort((a, b) -> Long.compare(b.id, a.id));
    open.forEach(cleaner -> MemoryCleaner.cleanLeak(cleaner, false));
  }

  /** Stops taking in new buffers. It frees nothing, and the other methods still work. */
  @Override
  public void close() {
    requireOwner();
    if (thread.scope == this) {
      thread.scope = null;
      lastId = thread.nextId();
    }
  }

  void admit(long size) {
    if (check != null) {
      check.accept(size);
    }
  }

  void charge(long size) {
    long held = bytes.get(HELD) + size;
    bytes.lazySet(HELD, held);
    long live = held - bytes.get(FREED_ELSEWHERE);
    if (live > bytes.get(PEAK)) {
      bytes.lazySet(PEAK, live);
    }
  }

  void refund(long size) {
    if (Thread.currentThread() == owner) {
      bytes.lazySet(HELD, bytes.get(HELD) - size);
    } else {
      bytes.addAndGet(FREED_ELSEWHERE, size);
    }
  }

  /** Called when the scope's thread has died without closing it. */
  void abandon(long nextId) {
    lastId = nextId;
  }

  private List<OnceCleaner> openCleaners() {
    List<OnceCleaner> open = new ArrayList<>();
    thread.forEachOwnRegistration(entry -> {
      MemoryCleaner.Cleaner cleaner = entry.cleaner;
      if (cleaner instanceof OnceCleaner && cleaner.id > firstId && cleaner.id < lastId && cleaner.blocksShutdown()
          && !cleaner.isLeakExpected() && !cleaner.isClean()) {
        open.add((OnceCleaner) cleaner);
      }
    });
    return open;
  }

  private void requireOwner() {
    if (Thread.currentThread() != owner) {
      throw new IllegalStateException("The allocation scope belongs to the thread " + owner.getName());
    }
  }
}
