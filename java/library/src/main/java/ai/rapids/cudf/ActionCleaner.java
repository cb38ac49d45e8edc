package ai.rapids.cudf;

import java.util.Locale;

/** Runs any action as a cleaner. One that overflows its stack is run again, and must go on where it stopped. */
final class ActionCleaner extends OnceCleaner {
  /** For what holds only a few bytes, and may stay reachable for as long as its class loader does. */
  volatile boolean mayWaitForNextDaemon;
  private final String description;
  private final Runnable action;

  ActionCleaner(String description, Runnable action) {
    super(ThreadState.current());
    this.description = description;
    this.action = action;
  }

  /** For owners that are not buffers. The action must not refer to the owner. */
  static ActionCleaner watch(Object owner, String description, Runnable action) {
    ActionCleaner cleaner = new ActionCleaner(description, action);
    cleaner.addRef();
    cleaner.register(owner, ThreadState.current(), false);
    return cleaner;
  }

  @Override
  boolean needsDaemon() {
    return !mayWaitForNextDaemon;
  }

  @Override
  void release(boolean leaked) {
    action.run();
  }

  @Override
  public String toString() {
    return description.toUpperCase(Locale.ROOT);
  }
}
