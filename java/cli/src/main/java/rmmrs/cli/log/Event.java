package rmmrs.cli.log;

/** One step of a log. A free has the very object that its allocation had. */
public final class Event {
  public final Action action;
  public final Allocation allocation;
  public final long micros;
  /** For a free, this may differ from the thread that allocated. */
  final long thread;

  Event(Action action, Allocation allocation, long micros, long thread) {
    this.action = action;
    this.allocation = allocation;
    this.micros = micros;
    this.thread = thread;
  }

  public long liveChange() {
    return action == Action.FAILURE ? 0 : action == Action.FREE ? -allocation.size : allocation.size;
  }
}
