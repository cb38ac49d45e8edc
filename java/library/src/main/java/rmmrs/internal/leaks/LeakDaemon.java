package rmmrs.internal.leaks;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;

/**
 * The thread that cleans what was collected unclosed. A thread keeps its class loader alive, so this one ends once no
 * resource is installed and nothing is open, and the next registration starts another.
 */
public abstract class LeakDaemon implements Executor {
  private static final long QUIET_MILLIS = 100;
  private static final long QUEUEING_MILLIS = 10;

  /** Cleared a quiet period before the thread ends, by when any registration that found it set can be seen. */
  private volatile boolean isStaying;
  /** Guarded by this. */
  private boolean isAlive;

  /** Work in the only form that the queue takes. */
  private static final class Chore extends PhantomReference<Object> {
    final Runnable work;

    Chore(Runnable work) {
      super(null, Registration.COLLECTED);
      this.work = work;
    }
  }

  /** Comes before each registration. */
  public final void ensureRunning() {
    if (!isStaying) {
      start();
    }
  }

  /** The work may throw nothing but an {@link OutOfMemoryError}. */
  @Override
  public final void execute(Runnable work) {
    ensureRunning();
    new Chore(work).enqueue();
  }

  /**
   * Waits until what a collection has just found is cleaned. It gives up when a second passes without progress, since
   * a cleaner may be waiting for the caller.
   */
  public final void awaitCleaning(LongSupplier progress) {
    CountDownLatch done = new CountDownLatch(1);
    execute(() -> {
      try {
        // The JVM queues references on a thread of its own, and in no order.
        for (Reference<?> next; (next = Registration.COLLECTED.remove(QUEUEING_MILLIS)) != null;) {
          handle(next);
        }
      } catch (InterruptedException e) {
        return;
      } finally {
        done.countDown();
      }
    });
    try {
      long seen;
      do {
        seen = progress.getAsLong();
      } while (!done.await(1, TimeUnit.SECONDS) && progress.getAsLong() != seen);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Releases what the owner of a registration has left. */
  protected abstract void clean(Object cleaner);

  /** Runs after each cleaner and each quiet period. */
  protected abstract void tidyUp();

  /** Tells whether the thread must stay. */
  protected abstract boolean isNeeded();

  private synchronized void start() {
    if (!isAlive) {
      Thread daemon = new Thread(this::run, "rmm-leak-cleaner");
      daemon.setDaemon(true);
      daemon.setContextClassLoader(null);
      daemon.start();
      isAlive = true;
    }
    isStaying = true;
  }

  private void run() {
    while (true) {
      try {
        Reference<?> next = Registration.COLLECTED.remove(QUIET_MILLIS);
        handle(next);
        tidyUp();
        if (next == null && mayEnd(isNeeded())) {
          return;
        }
      } catch (InterruptedException | OutOfMemoryError e) {
        // Neither a stray interrupt nor a full heap may end leak cleaning for the whole process.
        continue;
      }
    }
  }

  private void handle(Reference<?> next) {
    if (next instanceof Chore) {
      ((Chore) next).work.run();
    } else if (next != null) {
      clean(((Registration) next).cleaner);
    }
  }

  private synchronized boolean mayEnd(boolean isNeeded) {
    isAlive = isNeeded || isStaying;
    isStaying = isNeeded;
    return !isAlive;
  }
}
