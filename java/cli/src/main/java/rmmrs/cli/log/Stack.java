package rmmrs.cli.log;

import java.math.BigDecimal;
import java.math.RoundingMode;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** One line of collapsed stacks: frames with semicolons between them, a space, and the bytes. */
public final class Stack {
  /** What the first frame of a dump's line may say, in square brackets. */
  public static final List<String> USES = Collections.unmodifiableList(
      Arrays.asList("plain", "pinned in use", "spillable", "native", "device", "overflowed"));
  public static final String NO_CALL_SITE = "[no call site]";

  private static final Pattern USE = Pattern.compile("\\[(" + String.join("|", USES) + ")]([;\\s]|$)");
  private static final Pattern BYTES = Pattern.compile("\\s(\\d{1,18}(?:\\.\\d{1,18})?)\\s*+$");

  /** Outermost first. */
  public final List<String> frames;
  public final long bytes;
  /** Whether it is from a dump of this library's. */
  public final boolean hasUse;

  private Stack(String text, long bytes) {
    frames = Arrays.asList((text.isEmpty() ? NO_CALL_SITE : text).split(";", -1));
    this.bytes = bytes;
    hasUse = startsWithUse(text);
  }

  /** Returns null unless the line ends in its bytes. */
  static Stack parse(String line) {
    Matcher bytes = BYTES.matcher(line);
    if (!bytes.find()) {
      return null;
    }
    Stack stack = new Stack(line.substring(0, bytes.start()).trim(),
        new BigDecimal(bytes.group(1)).setScale(0, RoundingMode.HALF_UP).longValue());
    // A line that is cut inside a label, as in "[task: task 3", ends in a number too.
    String last = stack.frames.get(stack.frames.size() - 1);
    return stack.hasUse && last.startsWith("[") && !last.endsWith("]") ? null : stack;
  }

  static boolean startsWithUse(String text) {
    return USE.matcher(text).lookingAt();
  }
}
