package rmmrs.internal.leaks;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;

/** Keeps a cleaner reachable, from one of a thread's {@link Slots}, until it has run. */
public final class Registration extends PhantomReference<Object> {
  static final ReferenceQueue<Object> COLLECTED = new ReferenceQueue<>();

  public final Object cleaner;

  public Registration(Object owner, Object cleaner) {
    super(owner, COLLECTED);
    this.cleaner = cleaner;
  }
}
