package rmmrs.cli;

/** One stream of a log. Handle 2 is a different stream on each thread. */
final class LogStream {
  static final long PER_THREAD = 2;

  /** Counts from 0, in order of appearance. */
  final int index;
  final long handle;
  final long thread;

  LogStream(int index, long handle, long thread) {
    this.index = index;
    this.handle = handle;
    this.thread = thread;
  }

  String name() {
    return Text.hex(handle) + (handle == PER_THREAD ? " of thread " + thread : "");
  }
}
