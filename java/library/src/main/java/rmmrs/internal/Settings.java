package rmmrs.internal;

import java.nio.file.Path;
import java.util.function.Function;
import java.util.function.Supplier;

/** Every system property that the library reads. An empty value counts as unset. */
public final class Settings {
  private static final String PREFIX = "ai.rapids.cudf.";

  // The native library reads these three, and is given their names.
  public static final String BACKEND = PREFIX + "backend";
  public static final String HOST_CAPACITY = PREFIX + "host.capacity";
  public static final String HOST_DEVICES = PREFIX + "host.devices";

  /** A constant, so that loading the library need not wait for this class and the JVM's first lambda. */
  static final String NATIVE_DIRECTORY = PREFIX + "lib-native-dir";

  private static final String PER_THREAD_NAME = PREFIX + "per-thread-default-stream";
  private static final String REF_COUNT_DEBUG_NAME = "ai.rapids.refcount.debug";
  private static final String NVTX_NAME = PREFIX + "nvtx.enabled";
  public static final String CALL_SITES_NAME = PREFIX + "call-sites";
  private static final String DUMP_DIRECTORY_NAME = PREFIX + "dump.dir";
  private static final String DUMP_LIMIT_NAME = PREFIX + "dump.limit";

  /** Whether the default stream is each thread's own. */
  public static final boolean PER_THREAD_DEFAULT_STREAM = isTrue(PER_THREAD_NAME);
  /** Whether every change of a reference count keeps its stack. */
  public static final boolean REF_COUNT_DEBUG = isTrue(REF_COUNT_DEBUG_NAME);
  /** Whether NVTX ranges are recorded. */
  public static final boolean NVTX = isTrue(NVTX_NAME);
  /** What is captured at first: {@code off}, {@code sampled} or {@code all}. */
  public static final String CALL_SITES = orDefault(Settings::callSites, "sampled");

  private Settings() {}

  /** Reports a wrong value of the properties that are read where nothing can be thrown. */
  public static void validate() {
    flag(PER_THREAD_NAME, false);
    flag(REF_COUNT_DEBUG_NAME, false);
    flag(NVTX_NAME, false);
    preferPinned();
    callSites();
    dumpDirectory();
    dumpLimit();
  }

  /** Returns where a failure's dumps go, or null. */
  public static Path dumpDirectory() {
    return read(DUMP_DIRECTORY_NAME, null, text -> Values.folder(text).toAbsolutePath());
  }

  /** Returns for how many failures a process writes dumps. */
  public static int dumpLimit() {
    return read(DUMP_LIMIT_NAME, 10, Values::count);
  }

  /** Reports a wrong value of the properties of a new pool, before anything is given up for it. */
  public static void validatePool() {
    remap();
    decayMillis();
    overflowBytes(0);
  }

  /** Tells whether a new pool may remap. */
  public static boolean remap() {
    return flag(PREFIX + "pool.remap", true);
  }

  /** Returns how long a new pool may keep idle memory, or -1 for its default. */
  public static long decayMillis() {
    return read(PREFIX + "pool.decay", -1L, Values::delayMillis);
  }

  /** Returns how much host memory a new pool may overflow to, as {@link Values#overflowBytes} does. */
  public static long overflowBytes(long unset) {
    return read(PREFIX + "pool.overflow", unset, Values::overflowBytes);
  }

  /** Tells whether a new host buffer tries the pinned pool first. */
  public static boolean preferPinned() {
    return flag(PREFIX + "prefer-pinned", true);
  }

  /** Tells whether cuDF's host memory comes from a pinned pool of ours. */
  public static boolean pinnedPool() {
    return flag(PREFIX + "pinned-pool.enabled", true);
  }

  private static String callSites() {
    return read(CALL_SITES_NAME, "sampled", Values::callSites);
  }

  private static boolean isTrue(String name) {
    return orDefault(() -> flag(name, false), false);
  }

  /** For static state, where an exception would hide its cause. */
  private static <T> T orDefault(Supplier<T> setting, T unset) {
    try {
      return setting.get();
    } catch (IllegalArgumentException reportedByValidate) {
      return unset;
    }
  }

  private static boolean flag(String name, boolean unset) {
    return read(name, unset, Values::flag);
  }

  private static <T> T read(String name, T unset, Function<String, T> parse) {
    String text = System.getProperty(name, "");
    return text.trim().isEmpty() ? unset : Values.read(name, text, parse);
  }
}
