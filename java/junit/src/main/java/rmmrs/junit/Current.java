package rmmrs.junit;

import java.util.Optional;
import java.util.function.Supplier;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;

/** The installed store and the calling thread's task, either of which a test may lack. */
final class Current {
  private Current() {}

  static Optional<SpillStore> store() {
    return find(SpillStore::current);
  }

  static Optional<MemoryTask> task() {
    return find(MemoryTask::current);
  }

  private static <T> Optional<T> find(Supplier<T> current) {
    try {
      return Optional.of(current.get());
    } catch (IllegalStateException none) {
      return Optional.empty();
    }
  }
}
