package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.function.LongConsumer;
import rmmrs.internal.spill.SpillSupport;

/**
 * Accounts for the device buffers that one thread makes between {@link #open()} and {@link #close()}, usually for
 * one task, and for those of the threads that {@link #join()} it. A buffer counts until it is closed, whichever thread
 * does that. A buffer that is made in a memory task counts toward both. Figures can be read from any thread.
 */
public final class RmmAllocationScope implements AutoCloseable {
  /** What the owner has allocated, less what it has freed. */
  private static final int BY_OWNER = ThreadState.PADDING;
  private static final int BY_OTHERS = BY_OWNER + 1;
  /** Still counted as live, though another of the scope's threads may have been given them already. */
  private static final int BEING_FREED = BY_OWNER + 2;
  private static final int PEAK = BY_OWNER + 3;
  private final AtomicLongArray bytes = new AtomicLongArray(PEAK + 1 + ThreadState.PADDING);

  private final Thread owner = Thread.currentThread();
  /** Null unless it is a task's. */
  private final String taskName;
  private volatile LongConsumer check;
  private volatile boolean closed;
  private volatile boolean isShared;

  // Guarded by this.
  private final Set<Membership> members = new HashSet<>();
  /** What was open when a member left. It is weeded each time that it has doubled. */
  private final Set<OnceCleaner> leftOpen = new HashSet<>();
  private int sizeWhenWeeded;

  /** One thread's time in a scope. Its buffers of that time are in the slots that it has passed since. */
  static final class Membership {
    final RmmAllocationScope scope;
    final ThreadState thread;
    final ThreadState.Mark since;
    /** The scope that the thread was in before. */
    Membership outer;

    Membership(RmmAllocationScope scope, ThreadState thread) {
      this.scope = scope;
      this.thread = thread;
      since = thread.mark();
    }
  }

  /** The calling thread has yet to join it. */
  RmmAllocationScope(String taskName) {
    this.taskName = taskName;
  }

  /**
   * Opens a scope on the calling thread.
   *
   * @throws IllegalStateException if the thread has opened one that is still open
   */
  public static RmmAllocationScope open() {
    ThreadState thread = ThreadState.current();
    for (Membership member = thread.membership; member != null; member = member.outer) {
      if (member.scope.isOwner() && member.scope.taskName == null) {
        throw new IllegalStateException("This thread already has an open allocation scope");
      }
    }
    RmmAllocationScope scope = new RmmAllocationScope(null);
    scope.join();
    return scope;
  }

  /**
   * Counts the calling thread's new buffers here, and not in the scope that it was in, until it calls {@link #leave()}
   * or the scope is closed.
   *
   * @throws IllegalStateException if the scope is closed
   */
  public void join() {
    ThreadState thread = ThreadState.current();
    Membership member = new Membership(this, thread);
    synchronized (this) {
      if (closed) {
        throw new IllegalStateException("The allocation scope is closed");
      }
      members.add(member);
      isShared |= !isOwner();
    }
    member.outer = thread.membership;
    thread.membership = member;
    updateOwners(thread);
  }

  /** Undoes the calling thread's last {@link #join()}, if there is one. Its buffers so far still count here. */
  public void leave() {
    leave(ThreadState.current());
  }

  /** Returns the bytes that the scope has allocated from a resource and that are not freed yet. */
  public long getLiveBytes() {
    long byOthers = bytes.get(BY_OTHERS);
    return Math.max(0, bytes.get(BY_OWNER) + byOthers);
  }

  /** Returns the highest that {@link #getLiveBytes()} has been. */
  public long getPeakBytes() {
    return bytes.get(PEAK);
  }

  /**
   * Runs a check, or with null none, on the size of each allocation before it is made. It runs on the allocating
   * thread, and what it throws fails that allocation.
   */
  public void setAllocationCheck(LongConsumer check) {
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
    // A slice goes before its parent.
    openCleaners().stream()
        .sorted(Comparator.comparing((OnceCleaner cleaner) -> !(cleaner instanceof SliceCleaner))
            .thenComparingLong(cleaner -> -cleaner.id))
        .forEach(cleaner -> MemoryCleaner.cleanLeak(cleaner, false));
  }

  /**
   * Stops taking in new buffers, from any thread. It frees nothing, and the figures can still be read.
   *
   * @throws IllegalStateException unless the calling thread has opened the scope
   */
  @Override
  public void close() {
    if (!isOwner()) {
      throw new IllegalStateException("The allocation scope belongs to the thread " + owner.getName());
    }
    synchronized (this) {
      closed = true;
      members.forEach(member -> collectOpen(member, leftOpen));
      members.clear();
    }
    ThreadState thread = ThreadState.current();
    while (leave(thread)) {
      continue;
    }
  }

  private static void updateOwners(ThreadState thread) {
    RmmAllocationScope scope = null;
    RmmAllocationScope task = null;
    for (Membership member = thread.membership; member != null; member = member.outer) {
      scope = scope == null && member.scope.taskName == null ? member.scope : scope;
      task = task == null && member.scope.taskName != null ? member.scope : task;
    }
    thread.owners = thread.owners.withScopes(scope, task);
  }

  /** Brings up to date which scopes a thread is in. No lock may be held. */
  private static void follow(ThreadState thread) {
    RmmAllocationScope task = thread.owners.task;
    if (task == null || !task.isOwner()) {
      Runnable follow = SpillSupport.beforeAllocation;
      if (follow != null) {
        follow.run();
      }
      for (task = thread.owners.task; task != null && task.closed; task = thread.owners.task) {
        task.leave(thread);
      }
    }
    for (RmmAllocationScope scope = thread.owners.scope; scope != null && scope.closed; scope = thread.owners.scope) {
      scope.leave(thread);
    }
  }

  /** For a thread that is about to use a buffer, or to make one in another way than by {@link #admit}. */
  static ThreadState followedThread() {
    ThreadState thread = ThreadState.current();
    follow(thread);
    return thread;
  }

  /** For a state that changes hands. A thread that has only lost its thread-locals keeps the scope that it opened. */
  static void leaveAllButOwn(ThreadState thread) {
    for (Membership member = thread.membership; member != null; member = member.outer) {
      if (!member.scope.isOwner()) {
        member.scope.leave(thread);
      }
    }
  }

  /** Runs the scope's check on an allocation that the thread is about to make. */
  static void admit(ThreadState thread, long size) {
    follow(thread);
    RmmAllocationScope scope = thread.owners.scope;
    LongConsumer check = scope == null ? null : scope.check;
    if (check != null) {
      check.accept(size);
    }
  }

  String describe(boolean mentionsEnd) {
    String subject = taskName != null ? taskName : "the scope of thread " + owner.getName();
    return mentionsEnd && closed ? subject + ", which has ended" : subject;
  }

  boolean isClosed() {
    return closed;
  }

  void charge(long size) {
    add(size);
    // In this order, so that a free that ends in between cannot raise the peak.
    long beingFreed = bytes.get(BEING_FREED);
    long live = getLiveBytes() - beingFreed;
    long peak = bytes.get(PEAK);
    while (live > peak && !bytes.compareAndSet(PEAK, peak, live)) {
      peak = bytes.get(PEAK);
    }
  }

  /** Comes before a block is freed, and returns what {@link #refund} needs afterwards. */
  long announceFree(long size) {
    if (isOwner() && !isShared) {
      return 0;
    }
    bytes.addAndGet(BEING_FREED, size);
    return size;
  }

  void refund(long size, long announced) {
    add(-size);
    if (announced != 0) {
      bytes.addAndGet(BEING_FREED, -announced);
    }
  }

  /** For the thread itself, or for the one that takes over its state. Returns whether it was a member. */
  private boolean leave(ThreadState thread) {
    Membership inner = null;
    Membership member = thread.membership;
    for (; member != null && member.scope != this; member = member.outer) {
      inner = member;
    }
    if (member == null) {
      return false;
    }
    if (inner == null) {
      thread.membership = member.outer;
    } else {
      inner.outer = member.outer;
    }
    updateOwners(thread);
    synchronized (this) {
      if (members.remove(member)) {
        collectOpen(member, leftOpen);
      }
      if (leftOpen.size() > 2 * sizeWhenWeeded) {
        leftOpen.removeIf(cleaner -> !isOpen(cleaner));
        sizeWhenWeeded = leftOpen.size();
      }
    }
    return true;
  }

  private void add(long size) {
    if (isOwner()) {
      bytes.lazySet(BY_OWNER, bytes.get(BY_OWNER) + size);
    } else {
      bytes.addAndGet(BY_OTHERS, size);
    }
  }

  synchronized Set<OnceCleaner> openCleaners() {
    Set<OnceCleaner> open = new HashSet<>(leftOpen);
    open.removeIf(cleaner -> !isOpen(cleaner));
    members.forEach(member -> collectOpen(member, open));
    return open;
  }

  private void collectOpen(Membership member, Set<OnceCleaner> open) {
    member.thread.forEachSince(member.since, cleaner -> {
      if (cleaner instanceof OnceCleaner && isOpen((OnceCleaner) cleaner)) {
        open.add((OnceCleaner) cleaner);
      }
    });
  }

  private boolean isOpen(OnceCleaner cleaner) {
    return (cleaner.owners.scope == this || cleaner.owners.task == this) && cleaner.isOpen();
  }

  private boolean isOwner() {
    return Thread.currentThread() == owner;
  }
}
