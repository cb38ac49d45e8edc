package rmmrs.cli;

/** One step of a log. A free has the very object that its allocation had. */
final class Event {
  final Action action;
  final Allocation allocation;
  final long micros;

  Event(Action action, Allocation allocation, long micros) {
    this.action = action;
    this.allocation = allocation;
    this.micros = micros;
  }

  long liveChange() {
    return action == Action.FAILURE ? 0 : action == Action.FREE ? -allocation.size : allocation.size;
  }
}
