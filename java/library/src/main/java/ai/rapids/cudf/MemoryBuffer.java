package ai.rapids.cudf;

import java.util.function.LongFunction;
import rmmrs.internal.leaks.BufferObserver;

/**
 * A range of host or device memory with a reference count, guarded by the buffer's own monitor. The memory is
 * released by the {@link #close()} that drops the last reference. Use outside the bounds, or after that
 * close, is an {@link AssertionError} whether or not assertions are enabled.
 */
public abstract class MemoryBuffer implements AutoCloseable {
  /** The first byte. */
  protected final long address;
  /** The size in bytes. */
  protected final long length;
  /** Whether the last reference is gone. */
  protected boolean closed;
  /** The number of references. */
  protected int refCount;
  /** Releases the memory; null for a view, which owns none. */
  protected final MemoryBufferCleaner cleaner;
  /** The cleaner's id, or -1 for a view. */
  protected final long id;

  private EventHandler eventHandler;

  /** Hears of a buffer's closes. */
  public interface EventHandler {
    /** Called on every close with the references left, after the memory is released if none are. */
    void onClosed(int refCount);
  }

  /** Releases a buffer's memory. */
  public abstract static class MemoryBufferCleaner extends MemoryCleaner.Cleaner {
    /** Creates a cleaner with a new id. */
    public MemoryBufferCleaner() {}

    MemoryBufferCleaner(ThreadState thread) {
      super(thread);
    }

    void cleanOnClose() {
      clean(false);
    }

    /** Whether the memory is known to be gone, which under an open buffer means that it was freed by force. */
    boolean isTakenAway() {
      return false;
    }
  }

  /** Creates a view of memory that something else owns. Closing it does nothing. */
  protected MemoryBuffer(long address, long length) {
    this(address, length, (MemoryBufferCleaner) null);
  }

  /** Creates a buffer with one reference, or a view if {@code cleaner} is null. */
  protected MemoryBuffer(long address, long length, MemoryBufferCleaner cleaner) {
    this(address, length, cleaner, ThreadState.current());
  }

  /** Creates a slice, which takes over one reference to {@code parent} that the caller has added. */
  protected MemoryBuffer(long address, long length, MemoryBuffer parent) {
    this(address, length, new SliceCleaner(parent));
  }

  MemoryBuffer(long address, long length, MemoryBufferCleaner cleaner, ThreadState thread) {
    this.address = address;
    this.length = length;
    this.cleaner = cleaner;
    id = cleaner == null ? -1 : cleaner.id;
    if (cleaner != null) {
      refCount = 1;
      cleaner.addRef();
      BufferObserver observer = BufferObserver.current;
      if (observer != null && cleaner instanceof OnceCleaner) {
        observer.onOpened(cleaner, ((OnceCleaner) cleaner).kind(), length);
      }
      cleaner.register(this, thread, address != 0 && this instanceof BaseDeviceMemoryBuffer);
    }
  }

  /** Returns the address of the first byte; 0 for an empty allocation. */
  public final long getAddress() {
    return address;
  }

  /** Returns the size in bytes. */
  public final long getLength() {
    return length;
  }

  /** Returns a buffer over part of this one, which keeps this one alive until it is closed itself. */
  public abstract MemoryBuffer slice(long offset, long len);

  /** Copies from any buffer on a stream, and waits until the data has arrived. */
  public final void copyFromMemoryBuffer(
      long destOffset, MemoryBuffer src, long srcOffset, long length, Cuda.Stream stream) {
    StreamIdentity on = StreamIdentity.of(stream);
    queueCopy(destOffset, src, srcOffset, length, on);
    on.sync();
    keepReachable(this, src);
  }

  /** Queues a copy from any buffer. Both must stay open until the stream has done it. */
  public final void copyFromMemoryBufferAsync(
      long destOffset, MemoryBuffer src, long srcOffset, long length, Cuda.Stream stream) {
    queueCopy(destOffset, src, srcOffset, length, StreamIdentity.of(stream));
  }

  /** Adds a reference, which one more {@link #close()} drops. */
  public synchronized void incRefCount() {
    if (closed) {
      throw new IllegalStateException("Cannot add a reference to the closed " + this);
    }
    refCount++;
    if (cleaner != null) {
      cleaner.addRef();
    }
  }

  /** Returns the number of references, each open slice included. */
  public synchronized int getRefCount() {
    return refCount;
  }

  /** Sets the handler of this buffer's closes, or with null none, and returns the previous one. */
  public synchronized EventHandler setEventHandler(EventHandler newHandler) {
    EventHandler previous = eventHandler;
    eventHandler = newHandler;
    return previous;
  }

  /** Returns the handler of this buffer's closes, or null. */
  public synchronized EventHandler getEventHandler() {
    return eventHandler;
  }

  /** Lets this buffer outlive its {@link RmmAllocationScope}, and be collected unclosed without a log entry. */
  public void noWarnLeakExpected() {
    if (cleaner != null) {
      cleaner.noWarnLeakExpected();
    }
  }

  /**
   * Drops a reference.
   *
   * @throws IllegalStateException if there is none left to drop
   */
  @Override
  public synchronized void close() {
    dropReference(false);
  }

  @Override
  public String toString() {
    return getClass().getSimpleName() + "{address=0x" + Long.toHexString(address) + ", length=" + length
        + ", id=" + id + "}";
  }

  /** Checks that this buffer is open and holds {@code size} bytes at {@code address}, for the use {@code type}. */
  protected final void addressOutOfBoundsCheck(long address, long size, String type) {
    long offset = address - this.address;
    if (closed || size < 0 || offset < 0 || offset > length - size) {
      throw misuse(offset, size, type);
    }
  }

  /** Apart, since the size of the check counts against what the JIT inlines into a loop of reads and writes. */
  private AssertionError misuse(long offset, long size, String type) {
    return new AssertionError(closed ? "Cannot use the closed " + this + " for " + type
        : size + " bytes at offset " + offset + " are out of bounds of " + this + " for " + type);
  }

  /** Returns the address of a range after checking it. */
  final long checked(long offset, long size, String use) {
    addressOutOfBoundsCheck(address + offset, size, use);
    return address + offset;
  }

  /** Like {@link #checked}, for a range that is about to be written. */
  long checkedForWriting(long offset, long size, String use) {
    return checked(offset, size, use);
  }

  final boolean isTakenAway() {
    return cleaner != null && cleaner.isTakenAway();
  }

  /** Adds the reference that a new slice takes over, and returns the slice's address. */
  final synchronized long retainForSlice(long offset, long len) {
    long start = checked(offset, len, "slice");
    requireNotTakenAway();
    incRefCount();
    return start;
  }

  /** Makes a slice from its address. If that fails, as on a full heap, the reference is given back. */
  final <T> T sliceWith(long offset, long len, LongFunction<T> constructor) {
    long start = retainForSlice(offset, len);
    try {
      return constructor.apply(start);
    } catch (RuntimeException | Error e) {
      close();
      throw e;
    }
  }

  /** A leaked slice must not free the memory as if it were its user, on the cleaner's stream. The monitor is held. */
  final void dropSliceReference(boolean leaked) {
    if (leaked && cleaner instanceof OnceCleaner) {
      dropReference(true);
    } else {
      close();
    }
  }

  /** Stops the JIT from letting an unclosed buffer be collected, and freed, while its address is in use. */
  static void keepReachable(Object first, Object second) {
    // HotSpot counts a value as live while a later call takes it; Reference.reachabilityFence, which Java 8
    // lacks, is an empty method too.
  }

  private void queueCopy(long destOffset, MemoryBuffer src, long srcOffset, long count, StreamIdentity on) {
    // A task that fails must know of a thread that only copies its buffers.
    RmmAllocationScope.followedThread();
    long target = checkedForWriting(destOffset, count, "copy range dest");
    long source = src.checked(srcOffset, count, "copy range src");
    requireNotTakenAway();
    src.requireNotTakenAway();
    on.copy(target, source, count);
    keepReachable(this, src);
  }

  final void requireNotTakenAway() {
    if (isTakenAway()) {
      throw new AssertionError("Cannot use " + this + ": it was freed by force, with its task or before a shutdown");
    }
  }

  /** The monitor is held. */
  void dropReference(boolean leaked) {
    if (cleaner == null) {
      return;
    }
    int left = refCount - 1;
    cleaner.delRef();
    try {
      if (left < 0) {
        cleaner.logRefCountDebug("double free " + this);
        throw new IllegalStateException("Close called too many times " + this);
      }
      refCount = left;
      if (left == 0) {
        closed = true;
        if (leaked) {
          cleaner.clean(false);
        } else {
          cleaner.cleanOnClose();
        }
      }
    } finally {
      if (eventHandler != null) {
        eventHandler.onClosed(left);
      }
    }
  }
}
