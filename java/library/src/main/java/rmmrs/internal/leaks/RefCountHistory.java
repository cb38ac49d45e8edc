package rmmrs.internal.leaks;

import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.WeakHashMap;

/**
 * Where each reference was taken and dropped. It is kept apart, so that it costs nothing when it is off. Its stacks are
 * not shared as call sites are: that takes reading them, which costs several times as much as taking them.
 */
public final class RefCountHistory {
  private static final Map<Object, List<Throwable>> CHANGES = new WeakHashMap<>();

  private RefCountHistory() {}

  public static void note(Object cleaner, String change) {
    Throwable stack = new Throwable(change + " by " + Thread.currentThread().getName() + " at " + Instant.now());
    synchronized (CHANGES) {
      CHANGES.computeIfAbsent(cleaner, unused -> new ArrayList<>()).add(stack);
    }
  }

  public static String describe(Object cleaner) {
    StringBuilder text = new StringBuilder();
    synchronized (CHANGES) {
      for (Throwable change : CHANGES.getOrDefault(cleaner, Collections.emptyList())) {
        text.append('\n').append(change.getMessage());
        for (StackTraceElement frame : change.getStackTrace()) {
          text.append("\n    at ").append(frame);
        }
      }
    }
    return text.toString();
  }
}
