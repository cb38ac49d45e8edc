package rmmrs.internal.holders;

import java.util.List;
import java.util.function.BooleanSupplier;

/** How the library and the spill jar tell each other who holds memory. It exists once {@code Rmm} has been used. */
public abstract class HolderSupport {
  /** Tells whether a retry block will answer the failure of the calling thread's allocation. */
  public static volatile BooleanSupplier willBeRetried = () -> false;

  private static volatile HolderSupport instance;

  /** Returns the library's implementation. */
  public static HolderSupport get() {
    return instance;
  }

  /** For the library. */
  public static void set(HolderSupport support) {
    instance = support;
  }

  /** Gives an allocation scope the name of its task. */
  public abstract void nameScope(Object scope, String name);

  /** Says whether the store owns a device buffer. It allocates nothing. */
  public abstract void markSpillable(Object buffer, boolean isSpillable);

  /** Says that a slice, which the calling thread has just made, is a pin. */
  public abstract void markPin(Object slice);

  /** Returns what a device or host buffer of the calling thread holds. */
  public abstract Holding holdingOf(Object buffer);

  /** Returns what the open buffers and pins of an allocation scope hold. */
  public abstract List<Holding> openIn(Object scope);

  /**
   * Records a failure that reaches its caller, and returns its message followed by who holds the memory.
   *
   * @param rolledBack what was live at the failure, though it may not be now
   */
  public abstract String reportFailure(String message, long requestedBytes, List<Holding> rolledBack);
}
