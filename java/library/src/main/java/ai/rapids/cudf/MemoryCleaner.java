package ai.rapids.cudf;

import java.util.List;
import java.util.concurrent.atomic.AtomicIntegerFieldUpdater;
import java.util.stream.Collectors;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;
import rmmrs.internal.Settings;
import rmmrs.internal.leaks.LeakDaemon;
import rmmrs.internal.leaks.RefCountHistory;
import rmmrs.internal.leaks.Registration;

/**
 * Frees buffers, streams and events that were collected without being closed, and logs each as a leak. With
 * {@code ai.rapids.refcount.debug=true} the log shows where every reference was taken and dropped, and what
 * is still open at exit is logged too.
 */
public final class MemoryCleaner {
  private static final Thread EXIT_HOOK = new Thread(MemoryCleaner::logWhatIsOpen, "rmm-leak-report");
  private static final boolean HAS_EXIT_HOOK = Settings.REF_COUNT_DEBUG && addExitHook();

  private MemoryCleaner() {}

  /** Releases what one object holds. It must not refer to that object, or the object is never collected. */
  public abstract static class Cleaner {
    private static final AtomicIntegerFieldUpdater<Cleaner> SLOT =
        AtomicIntegerFieldUpdater.newUpdater(Cleaner.class, "slotPlusOne");

    static {
      // Using a nested class does not initialize the outer one, which installs the hook.
      if (Settings.REF_COUNT_DEBUG) {
        configuredDefaultShutdownHook();
      }
    }

    /** Tells this cleaner from all others in logs. */
    public final long id;
    // Where its registration is. Closing reads this here, to spare a cache miss on the registration itself.
    Registration[] slots;
    /** 0 before registration, and once claimed. */
    volatile int slotPlusOne;
    private boolean blocksShutdown;
    private boolean leakExpected;

    /** Creates a cleaner with a new id. */
    public Cleaner() {
      this(ThreadState.current());
    }

    Cleaner(ThreadState thread) {
      id = thread.nextId();
    }

    /** Notes the caller's stack as taking a reference, if reference counts are being debugged. */
    public final void addRef() {
      if (Settings.REF_COUNT_DEBUG) {
        RefCountHistory.note(this, "INC");
      }
    }

    /** Notes the caller's stack as dropping a reference, if reference counts are being debugged. */
    public final void delRef() {
      if (Settings.REF_COUNT_DEBUG) {
        RefCountHistory.note(this, "DEC");
      }
    }

    /** Logs the noted stacks under a message, if reference counts are being debugged. */
    public final void logRefCountDebug(String message) {
      if (Settings.REF_COUNT_DEBUG) {
        log().error("{} (ID: {}):{}", message, id, RefCountHistory.describe(this));
      }
    }

    /**
     * Releases the memory, unless that has been done.
     *
     * @param logErrorIfNotClean whether having anything to release means a leak
     * @return whether there was anything to release
     */
    public final boolean clean(boolean logErrorIfNotClean) {
      try {
        return cleanImpl(logErrorIfNotClean && !leakExpected);
      } finally {
        unregister();
      }
    }

    /** Does the work of {@link #clean}. It may be called more than once, and from any thread. */
    protected abstract boolean cleanImpl(boolean logErrorIfNotClean);

    /** Tells whether the memory has been released. */
    public abstract boolean isClean();

    /** Lets the object be collected unclosed without a log entry. */
    public void noWarnLeakExpected() {
      leakExpected = true;
    }

    /** Tells whether {@link #noWarnLeakExpected()} was called. */
    public boolean isLeakExpected() {
      return leakExpected;
    }

    /** Runs this cleaner if {@code owner} is collected first. */
    final void register(Object owner, ThreadState thread, boolean blocking) {
      Daemon.INSTANCE.ensureRunning();
      int slot = thread.findEmptySlot();
      slots = thread.slots();
      blocksShutdown = blocking && thread.allocatorCallbacks == 0;
      Registration registration = new Registration(owner, this);
      SLOT.lazySet(this, slot + 1);
      // Last, so that a stack overflow leaves it registered either wholly or not at all.
      slots[slot] = registration;
    }

    /**
     * Returns the slot to exactly one caller, and -1 to all others. That caller empties the slot, which is enough,
     * since an unreachable registration is never queued.
     */
    final int claim() {
      return SLOT.getAndSet(this, 0) - 1;
    }

    void unregister() {
      int slot = claim();
      if (slot >= 0) {
        slots[slot] = null;
      }
    }

    /** True of device buffers. */
    final boolean blocksShutdown() {
      return blocksShutdown;
    }

    final boolean isClaimed() {
      return slotPlusOne == 0;
    }

    /** Whether the daemon must stay for it. */
    boolean needsDaemon() {
      return true;
    }

    /** Whether the memory is still held, for a cleaner that is registered. */
    boolean isHolding() {
      return !isClean();
    }

    /** The device bytes that this cleaner frees, where it knows them. */
    long deviceBytes() {
      return 0;
    }
  }

  static final class Daemon extends LeakDaemon {
    static final Daemon INSTANCE = new Daemon();
    /** While set, the thread stays without looking at what is open. */
    static volatile boolean isAnyResourceInstalled;

    @Override
    protected void clean(Object cleaner) {
      cleanLeak((Cleaner) cleaner, true);
      // A user's callback has overflowed this thread's own stack, and nobody else will finish the release.
      if (cleaner instanceof OnceCleaner && !((Cleaner) cleaner).isClean()) {
        cleanLeak((Cleaner) cleaner, true);
      }
    }

    @Override
    protected void tidyUp() {
      BlockCleaner.freeOrphans();
      ThreadStates.sweepIfLongAgo();
    }

    @Override
    protected boolean isNeeded() {
      return isAnyResourceInstalled || ThreadStates.allCleaners().anyMatch(Cleaner::needsDaemon);
    }
  }

  /**
   * Frees every device buffer, including those that are still in use, so that {@link Rmm#shutdown()} can go
   * ahead. Such a buffer must not be used afterwards, except to close it.
   */
  public static void cleanAllRmmBlockers() {
    for (Cleaner blocker : shutdownBlockers()) {
      cleanLeak(blocker, true);
    }
  }

  /** Tells whether a hook was installed that logs what is still open at exit. */
  public static boolean configuredDefaultShutdownHook() {
    return HAS_EXIT_HOOK;
  }

  /** Removes that hook and returns its action, to be run after one's own clean-up; null if there is none. */
  public static Runnable removeDefaultShutdownHook() {
    if (!HAS_EXIT_HOOK) {
      return null;
    }
    Runtime.getRuntime().removeShutdownHook(EXIT_HOOK);
    return MemoryCleaner::logWhatIsOpen;
  }

  static List<Cleaner> shutdownBlockers() {
    return ThreadStates.allCleaners().filter(it -> it.blocksShutdown && it.isHolding()).collect(Collectors.toList());
  }

  /** Looked up late, because starting a logging framework is slow and most programs never leak. */
  static Logger log() {
    return LoggerFactory.getLogger(MemoryCleaner.class);
  }

  static void cleanLeak(Cleaner cleaner, boolean report) {
    try {
      cleaner.clean(report);
    } catch (Throwable e) {
      log().error("Freeing a leaked object failed (ID: {})", cleaner.id, e);
    }
  }

  private static boolean addExitHook() {
    try {
      Runtime.getRuntime().addShutdownHook(EXIT_HOOK);
      return true;
    } catch (IllegalStateException e) {
      log().debug("The JVM is exiting already, so there will be no leak report", e);
      return false;
    }
  }

  /** Frees nothing, since other threads may still be running. */
  private static void logWhatIsOpen() {
    ThreadStates.allCleaners().filter(open -> open.isHolding() && !open.isLeakExpected())
        .forEach(open -> open.logRefCountDebug("LEAKED, still open at exit: " + open));
  }
}
