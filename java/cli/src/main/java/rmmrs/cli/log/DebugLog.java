package rmmrs.cli.log;

import java.nio.file.Path;
import java.util.Locale;
import java.util.regex.Pattern;

/** Recognises RMM's debug log, which users take for the allocation log since RMM writes it unasked. */
final class DebugLog {
  private static final String THREAD_AND_TIME = "\\[ *\\d+]\\[\\d\\d:\\d\\d:\\d\\d[:.]\\d+]";
  private static final String LEVEL = "\\[(?i:trace|debug|info|warn|warning|error|critical) *]";
  /** Its first line, the two orders that RMM's releases give the fields, and this library's form. */
  private static final Pattern LINE = Pattern.compile("----- RMM LOG |" + THREAD_AND_TIME + LEVEL + "|" + LEVEL
      + THREAD_AND_TIME + "|Z " + LEVEL + " rmm\\w*:");

  private DebugLog() {}

  static boolean hasLine(String line) {
    return LINE.matcher(line).find();
  }

  /** The file is often empty, and has only its name to go by. */
  static boolean hasName(Path file) {
    return file.getFileName().toString().toLowerCase(Locale.ROOT).matches("rmm_log\\.txt(\\.gz)?");
  }
}
