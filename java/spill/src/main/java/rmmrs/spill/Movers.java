package rmmrs.spill;

import java.util.ArrayDeque;
import java.util.Deque;
import java.util.function.Function;

/** The movers that no thread is using. */
final class Movers implements AutoCloseable {
  private final Deque<Mover> spare = new ArrayDeque<>();
  private boolean closed;

  <T> T call(Function<Mover, T> action) {
    Mover mover;
    synchronized (this) {
      mover = spare.poll();
    }
    mover = mover != null ? mover : new Mover();
    try {
      return action.apply(mover);
    } finally {
      synchronized (this) {
        spare.push(mover);
        if (closed) {
          close();
        }
      }
    }
  }

  @Override
  public synchronized void close() {
    closed = true;
    spare.forEach(Mover::close);
    spare.clear();
  }
}
