package ai.rapids.cudf;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/** Every setting that the Java side reads. */
final class Settings {
  private static final String PREFIX = "ai.rapids.cudf.";
  private static final String PER_THREAD_NAME = PREFIX + "per-thread-default-stream";
  private static final String PREFER_PINNED_NAME = PREFIX + "prefer-pinned";
  private static final String REF_COUNT_DEBUG_NAME = "ai.rapids.refcount.debug";
  private static final String NVTX_NAME = PREFIX + "nvtx.enabled";
  /** In the order that the native library expects. */
  private static final List<String> BACKENDS = Arrays.asList("cuda", "host", "auto");
  private static final int MOST_HOST_DEVICES = 64;

  // These shape static state, where an exception would hide its cause. validateFlags reports typos.
  static final boolean PER_THREAD_DEFAULT_STREAM = isTrue(PER_THREAD_NAME);
  static final boolean REF_COUNT_DEBUG = isTrue(REF_COUNT_DEBUG_NAME);
  static final boolean NVTX = isTrue(NVTX_NAME);

  private Settings() {}

  static void validateFlags() {
    flag(PER_THREAD_NAME, false);
    flag(REF_COUNT_DEBUG_NAME, false);
    flag(NVTX_NAME, false);
    preferPinned();
  }

  static int backend() {
    return choice(PREFIX + "backend", BACKENDS, "cuda");
  }

  static long hostCapacity() {
    String name = PREFIX + "host.capacity";
    try {
      return RmmByteSize.parse(System.getProperty(name, "16GiB"));
    } catch (IllegalArgumentException e) {
      throw new IllegalArgumentException(name + ": " + e.getMessage(), e);
    }
  }

  static int hostDevices() {
    String name = PREFIX + "host.devices";
    String text = System.getProperty(name, "1").trim();
    int count = text.matches("\\d{1,3}") ? Integer.parseInt(text) : 0;
    if (count < 1 || count > MOST_HOST_DEVICES) {
      throw new IllegalArgumentException(
          name + " is '" + text + "', but must be a number from 1 to " + MOST_HOST_DEVICES);
    }
    return count;
  }

  static boolean remap() {
    return flag(PREFIX + "pool.remap", true);
  }

  static boolean preferPinned() {
    return flag(PREFER_PINNED_NAME, true);
  }

  /** Null unless set. */
  static String nativeDirectory() {
    return System.getProperty(PREFIX + "lib-native-dir");
  }

  /** Null unless set. */
  static String logFileName() {
    return System.getenv("RMM_LOG_FILE");
  }

  private static boolean isTrue(String name) {
    return System.getProperty(name, "").trim().equalsIgnoreCase("true");
  }

  private static boolean flag(String name, boolean unset) {
    return System.getProperty(name) == null ? unset : choice(name, Arrays.asList("true", "false"), "") == 0;
  }

  private static int choice(String name, List<String> valid, String unset) {
    String value = System.getProperty(name, unset);
    int index = valid.indexOf(value.trim().toLowerCase(Locale.ROOT));
    if (index < 0) {
      throw new IllegalArgumentException(
          name + " is '" + value + "', but must be one of: " + String.join(", ", valid));
    }
    return index;
  }
}
