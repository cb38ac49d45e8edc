package rmmrs.junit;

import ai.rapids.cudf.MemoryCleaner;
import ai.rapids.cudf.Rmm;
import java.security.CodeSource;
import java.util.Objects;
import java.util.stream.Stream;
import rmmrs.internal.leaks.BufferObserver.Kind;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;

/** A buffer that a test has made, and where it did so. */
final class OpenBuffer {
  private static final int MOST_FRAMES = 12;

  final Object handle;
  final Kind kind;
  final long bytes;
  private final Throwable origin = new Throwable();

  OpenBuffer(Object handle, Kind kind, long bytes) {
    this.handle = handle;
    this.kind = kind;
    this.bytes = bytes;
  }

  boolean isLeakExpected() {
    return kind != Kind.SPILLABLE && ((MemoryCleaner.Cleaner) handle).isLeakExpected();
  }

  /** Host memory stays, since it is not in the next test's way, and a later use of it would crash the JVM. */
  void freeDeviceMemory() {
    if (kind == Kind.SPILLABLE) {
      ((SpillableBuffer) handle).close();
    } else if (kind == Kind.DEVICE || kind == Kind.DEVICE_SLICE) {
      ((MemoryCleaner.Cleaner) handle).clean(false);
    }
  }

  String noun() {
    switch (kind) {
      case DEVICE: return "device buffer";
      case DEVICE_SLICE: return handle.toString().startsWith("PIN") ? "pin" : "device slice";
      case HOST: return "host buffer";
      case HOST_SLICE: return "host slice";
      default: return "spillable buffer";
    }
  }

  /** The frames from the call into the library down to where JUnit called the test. */
  String callSite() {
    StackTraceElement[] frames = origin.getStackTrace();
    int first = 0;
    while (first + 1 < frames.length && isOurs(frames[first + 1].getClassName())) {
      first++;
    }
    int end = frames.length;
    for (int at = end - 1; at > first; at--) {
      String name = frames[at].getClassName();
      if (name.startsWith("org.junit.platform.") || at == end - 1 && name.contains(".reflect.")) {
        end = at;
      }
    }
    StringBuilder text = new StringBuilder();
    for (int at = first; at < Math.min(end, first + MOST_FRAMES); at++) {
      text.append("\n    at ").append(frames[at]);
    }
    return text.toString();
  }

  /** Not by package alone, since programs that were written for cuDF have classes of their own in its package. */
  private static boolean isOurs(String className) {
    if (!className.startsWith("ai.rapids.cudf.") && !className.startsWith("rmmrs.")) {
      return false;
    }
    try {
      CodeSource source = sourceOf(Class.forName(className, false, OpenBuffer.class.getClassLoader()));
      return Stream.of(Rmm.class, SpillStore.class, OpenBuffer.class)
          .anyMatch(ours -> Objects.equals(sourceOf(ours), source));
    } catch (ClassNotFoundException ofAnotherLoader) {
      return false;
    }
  }

  private static CodeSource sourceOf(Class<?> type) {
    return type.getProtectionDomain().getCodeSource();
  }
}
