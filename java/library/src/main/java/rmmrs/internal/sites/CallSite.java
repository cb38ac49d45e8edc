package rmmrs.internal.sites;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Predicate;
import java.util.stream.Collectors;

/** The stack of a call into the library. Equal stacks share one object, and all stacks share their frames. */
public final class CallSite {
  private static final int DEEPEST = 256;
  private static final int MOST_SITES = 4096;
  private static final int MOST_FRAMES = 8 * MOST_SITES;
  private static final Map<CallSite, CallSite> SITES = new ConcurrentHashMap<>();
  private static final Map<StackTraceElement, StackTraceElement> FRAMES = new ConcurrentHashMap<>();
  private static final String RETRY_BLOCK = "rmmrs.spill.RetryBlock";

  /** How many frames had to be read, which is what capturing it costs. */
  public final int depth;
  /** Whether its outermost frames were dropped. */
  public final boolean isTruncated;
  private final StackTraceElement[] frames;
  private final int hash;

  private CallSite(StackTraceElement[] stack, Predicate<String> isLibrary, Predicate<StackTraceElement> isNoise) {
    int entry = 0;
    while (entry + 1 < stack.length && isLibrary.test(stack[entry + 1].getClassName())) {
      entry++;
    }
    depth = stack.length;
    StackTraceElement[] kept = new StackTraceElement[Math.min(depth - entry, DEEPEST)];
    int count = 0;
    for (; entry < depth && count < kept.length; entry++) {
      if (!isNoise.test(stack[entry])) {
        kept[count++] = stack[entry];
      }
    }
    isTruncated = entry < depth;
    frames = Arrays.copyOf(kept, count);
    hash = Arrays.hashCode(frames);
  }

  /** Returns the calling thread's, from its last frame in one of the library's classes. */
  public static CallSite capture(Set<String> library) {
    // A retry block's frames would differ with every split, and say no more than the call of retry that follows them.
    return of(new Throwable(), library::contains, frame -> frame.getClassName().equals(RETRY_BLOCK));
  }

  /** Returns that of a stack which was taken earlier. The first test is given the name of a frame's class. */
  public static CallSite of(Throwable stack, Predicate<String> isLibrary, Predicate<StackTraceElement> isNoise) {
    CallSite site = new CallSite(stack.getStackTrace(), isLibrary, isNoise);
    CallSite known = SITES.get(site);
    return known != null ? known : share(site);
  }

  /** Returns the library's method that was called, and then its callers. */
  public List<StackTraceElement> frames() {
    return Collections.unmodifiableList(Arrays.asList(frames));
  }

  /** Writes a frame without its class loader and module. */
  public static String format(StackTraceElement frame) {
    String line = frame.getLineNumber() < 0 ? "" : ":" + frame.getLineNumber();
    return frame.getClassName() + "." + frame.getMethodName()
        + (frame.getFileName() == null ? "" : "(" + frame.getFileName() + line + ")");
  }

  @Override
  public boolean equals(Object other) {
    return other == this || other instanceof CallSite && Arrays.equals(frames, ((CallSite) other).frames);
  }

  @Override
  public int hashCode() {
    return hash;
  }

  /** One frame to a line, as in a stack trace. */
  @Override
  public String toString() {
    return Arrays.stream(frames).map(frame -> "    at " + frame).collect(Collectors.joining("\n"));
  }

  /** Generated code never stops making new stacks, so a full table starts over. Open buffers keep their own. */
  private static CallSite share(CallSite site) {
    if (SITES.size() >= MOST_SITES || FRAMES.size() >= MOST_FRAMES) {
      SITES.clear();
      FRAMES.clear();
    }
    Arrays.setAll(site.frames, index -> intern(FRAMES, site.frames[index]));
    return intern(SITES, site);
  }

  /** Not by computeIfAbsent, which a stack overflow can leave with a bin locked for good. */
  private static <T> T intern(Map<T, T> table, T value) {
    T known = table.putIfAbsent(value, value);
    return known == null ? value : known;
  }
}
