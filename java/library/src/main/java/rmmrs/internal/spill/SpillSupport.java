package rmmrs.internal.spill;

import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.function.LongPredicate;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.leaks.LeakSearch;

/** What the library does for the spill jar beyond its public classes. It exists once {@code Rmm} has been used. */
public abstract class SpillSupport {
  /** Runs before a thread that has not opened a task allocates, slices or copies, and may join it to one. */
  public static volatile Runnable beforeAllocation;
  /** Tells whether a retry block will answer the failure of the calling thread's allocation. */
  public static volatile BooleanSupplier willBeRetried = () -> false;
  /** Tells whether the calling thread's retry blocks, if any, have nothing better to try than overflow. */
  public static volatile BooleanSupplier mayOverflow = () -> true;
  /** For a request of that size that could not overflow, since idle buffers may lie there. Tells if any has left. */
  public static volatile LongPredicate spillForOverflow = size -> false;

  /** Null without a store. */
  public static volatile Reclaimer reclaimer;
  /** Changes whenever a {@link Route} may have. */
  public static volatile int routesVersion;

  private static volatile SpillSupport instance;

  /** Makes room for an allocation that has failed. It is asked after the user's event handler. */
  public interface Reclaimer {
    /**
     * Returns whether to try again.
     *
     * @param limit what has refused it, or null for the pool
     * @param retries 0 at the first failure of an allocation
     */
    boolean reclaim(Limit limit, long size, int retries);
  }

  /** Returns the library's implementation. */
  public static SpillSupport get() {
    return instance;
  }

  /** For the library. */
  public static void set(SpillSupport support) {
    instance = support;
  }

  /** Makes this the process's reclaimer, for the calling thread's device, until {@link #detach}. */
  public abstract void attach(Reclaimer reclaimer);

  /** Calls that have begun still finish. */
  public abstract void detach();

  /**
   * Returns the current pool's chunk size, or 0 if it does not remap. The result is negative if the place of a block
   * does not decide whether a request fits.
   */
  public abstract long chunkIfPlaced();

  /**
   * Calls {@code placement::window::Window::around} on the current pool, and returns null without one.
   *
   * @param query the seed's index, the size, chunk, budget and room, then each block's address, size, priority and age
   * @return the start and end of the members and of those tried, the gain, and 1 if the window is long enough
   */
  public abstract long[] growWindow(long[] query);

  /**
   * Returns the address at which the current pool could remap a block once some live ones are freed, or 0.
   *
   * @param bounds the start and the end of each of those
   */
  public abstract long windowIfFreed(long[] bounds, long size);

  /** Returns the part of the current resource's total that has overflowed, or -1 if it cannot overflow. */
  public abstract long overflowedBytes();

  /** Opens a task's allocation scope, which counts a buffer beside any scope of the user's. */
  public abstract Object openTaskScope(String name);

  /** Gives the calling thread a supervisor, or with null none. */
  public abstract void supervise(Supervisor supervisor);

  /** Charges the calling thread's new blocks to an account, or with null to none. Returns the previous one. */
  public abstract Account chargeTo(Account account);

  /** Returns the account that a device buffer is charged to, or null. */
  public abstract Account accountOf(Object buffer);

  /** Charges a device buffer that has no account, or throws {@link OutOfMemoryError}. */
  public abstract void assign(Object buffer, Account account);

  /** Returns the resource that a device buffer came from, as the next three take it. */
  public abstract Object sourceOf(Object buffer);

  /** Returns what {@link #findRoute} last did, if that still holds. */
  public abstract Route routeOf(Object source);

  public abstract Route findRoute(Object source);

  /** Allocates from that resource if it is still open and has limits over the pool, and else from the current one. */
  public abstract Object allocateAgain(Object source, long size, Object stream);

  /** Tells whether a device or host buffer is part of another. */
  public abstract boolean isSlice(Object buffer);

  /** Returns what native libraries hold of a device's current resource. */
  public abstract long bytesOfNativeClients(int device);

  /** Ends the {@code MemorySegment} of a host buffer, or throws {@link IllegalStateException} if that is in use. */
  public abstract void endViews(Object hostBuffer);

  /** Tells whether a device buffer counts toward the live bytes of an allocation scope. */
  public abstract boolean isCharged(Object buffer, Object scope);

  /** Says whether the store owns a device buffer. It allocates nothing. */
  public abstract void markSpillable(Object buffer, boolean isSpillable);

  /** Says that a slice, which the calling thread has just made, is a pin. */
  public abstract void markPin(Object slice);

  /** Returns what a device or host buffer of the calling thread holds. */
  public abstract Holding holdingOf(Object buffer);

  /** Returns what the open buffers and pins of an allocation scope hold. */
  public abstract List<Holding> openIn(Object scope);

  /** Returns what the open plain buffers of an account hold, apart from those of tasks that have not ended. */
  public abstract List<Holding> leftIn(Account account);

  /**
   * Records a failure that reaches its caller, and returns its message followed by who holds the memory.
   *
   * @param rolledBack what was live at the failure, though it may not be now
   */
  public abstract String reportFailure(String message, long requestedBytes, List<Holding> rolledBack);

  /** Takes the argument of that class. */
  public abstract LeakSearch searchForLeaks(long freedBytes);
}
