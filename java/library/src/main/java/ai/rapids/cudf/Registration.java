package ai.rapids.cudf;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;

/** Keeps a cleaner reachable, from a slot of a {@link ThreadState}, until it has run. */
final class Registration extends PhantomReference<Object> {
  static final ReferenceQueue<Object> COLLECTED = new ReferenceQueue<>();

  final MemoryCleaner.Cleaner cleaner;

  Registration(Object owner, MemoryCleaner.Cleaner cleaner) {
    super(owner, COLLECTED);
    this.cleaner = cleaner;
  }
}
