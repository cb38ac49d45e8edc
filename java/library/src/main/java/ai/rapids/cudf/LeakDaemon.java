package ai.rapids.cudf;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;

/**
 * The thread that cleans what was collected unclosed. A thread keeps its class loader alive, so this one ends once no
 * resource is installed and nothing is open, and the next registration starts another.
 */
final class LeakDaemon {
  private static final long QUIET_MILLIS = 100;

  /** While set, the thread stays without looking at what is open. */
  static volatile boolean isAnyResourceInstalled;

  /** Cleared a quiet period before the thread ends, by when any registration that found it set can be seen. */
  private static volatile boolean isStaying;
  /** Guarded by the class. */
  private static boolean isAlive;

  /** Work in the only form that the queue takes. */
  private static final class Chore extends PhantomReference<Object> {
    final Runnable work;

    Chore(Runnable work) {
      super(null, Registration.COLLECTED);
      this.work = work;
    }
  }

  private LeakDaemon() {}

  static void ensureRunning() {
    if (!isStaying) {
      start();
    }
  }

  /** The work may throw nothing but an {@link OutOfMemoryError}. */
  static void runLater(Runnable work) {
    ensureRunning();
    new Chore(work).enqueue();
  }

  private static synchronized void start() {
    if (!isAlive) {
      Thread daemon = new Thread(LeakDaemon::run, "rmm-leak-cleaner");
      daemon.setDaemon(true);
      daemon.setContextClassLoader(null);
      daemon.start();
      isAlive = true;
    }
    isStaying = true;
  }

  private static void run() {
    while (true) {
      try {
        Reference<?> next = Registration.COLLECTED.remove(QUIET_MILLIS);
        if (next instanceof Chore) {
          ((Chore) next).work.run();
        } else if (next != null) {
          clean(((Registration) next).cleaner);
        }
        BlockCleaner.freeOrphans();
        if (next == null && mayEnd(isNeeded())) {
          return;
        }
      } catch (InterruptedException | OutOfMemoryError e) {
        // Neither a stray interrupt nor a full heap may end leak cleaning for the whole process.
        continue;
      }
    }
  }

  private static void clean(MemoryCleaner.Cleaner cleaner) {
    MemoryCleaner.cleanLeak(cleaner, true);
    // A user's callback has overflowed this thread's own stack, and nobody else will finish the release.
    if (cleaner instanceof OnceCleaner && !cleaner.isClean()) {
      MemoryCleaner.cleanLeak(cleaner, true);
    }
  }

  private static boolean isNeeded() {
    return isAnyResourceInstalled || ThreadState.anyRegistration(entry -> entry.cleaner.needsDaemon());
  }

  private static synchronized boolean mayEnd(boolean isNeeded) {
    isAlive = isNeeded || isStaying;
    isStaying = isNeeded;
    return !isAlive;
  }
}
