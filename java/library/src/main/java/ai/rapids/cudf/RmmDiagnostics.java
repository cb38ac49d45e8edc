package ai.rapids.cudf;

/**
 * The native library's diagnostic log. It goes to the file that the environment variable
 * {@code RMM_DEBUG_LOG_FILE} names, or else to standard error. Both levels start at {@link Level#WARN}.
 */
public final class RmmDiagnostics {
  /** Severities, lowest first. */
  public enum Level {
    /** Everything. */
    TRACE,
    /** Also remaps. */
    DEBUG,
    /** Also growth and trimming. */
    INFO,
    /** Failures that no caller could be told of. */
    WARN,
    /** A log that cannot be written, and an arena's dump. */
    ERROR,
    /** Nothing that this library logs. */
    CRITICAL,
    /** Nothing. */
    OFF
  }

  private static volatile Level currentLevel = Level.WARN;
  private static volatile Level currentFlushLevel = Level.WARN;

  private RmmDiagnostics() {}

  /** Returns the lowest level that is logged. */
  public static Level getLevel() {
    return currentLevel;
  }

  /** Sets the lowest level that is logged. */
  public static synchronized void setLevel(Level level) {
    NativeLibrary.load();
    writeLevels(level.ordinal(), currentFlushLevel.ordinal());
    currentLevel = level;
  }

  /** Returns the lowest level that is written out at once. */
  public static Level getFlushLevel() {
    return currentFlushLevel;
  }

  /** Sets the lowest level that is written out at once. Lower ones wait in a buffer. */
  public static synchronized void setFlushLevel(Level level) {
    NativeLibrary.load();
    writeLevels(currentLevel.ordinal(), level.ordinal());
    currentFlushLevel = level;
  }

  /** Tells whether a message of a level would be logged. */
  public static boolean shouldLog(Level level) {
    return level != Level.OFF && level.compareTo(getLevel()) >= 0;
  }

  /** Writes out what is buffered. */
  public static void flush() {
    NativeLibrary.load();
    flushLog();
  }

  static native void warn(String message);

  private static native void writeLevels(int level, int flushLevel);

  private static native void flushLog();
}
