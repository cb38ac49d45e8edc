package rmmrs.spill;

import java.util.ArrayList;
import java.util.List;

/**
 * The attempts that may overflow to host memory, so that one which fails knows if other tasks were in its way. Those of
 * its own task may be waiting for it.
 */
final class LastResorts {
  private final List<Attempt> underWay = new ArrayList<>();
  private final List<MemoryTask> waiting = new ArrayList<>();

  static final class Attempt {
    private final MemoryTask task;
    private boolean hadCompany;

    private Attempt(MemoryTask task) {
      this.task = task;
    }
  }

  synchronized Attempt begin(MemoryTask task) {
    Attempt attempt = new Attempt(task);
    for (Attempt other : underWay) {
      other.hadCompany |= other.task != task;
      attempt.hadCompany |= other.task != task && !waiting.contains(other.task);
    }
    underWay.add(attempt);
    return attempt;
  }

  /** Tells whether another task's was under way meanwhile. */
  synchronized boolean end(Attempt attempt) {
    underWay.remove(attempt);
    return attempt.hadCompany;
  }

  /** Waits for those of the tasks that are not waiting here themselves, or until the deadline. */
  void awaitOthers(TaskThread self, Deadline deadline) {
    synchronized (this) {
      waiting.add(self.task);
    }
    try {
      self.task.store.arbiter.dependUntil(self.contender, () -> haveEnded() || deadline.hasPassed());
    } finally {
      synchronized (this) {
        waiting.remove(self.task);
      }
    }
  }

  private synchronized boolean haveEnded() {
    return underWay.stream().allMatch(attempt -> waiting.contains(attempt.task));
  }
}
