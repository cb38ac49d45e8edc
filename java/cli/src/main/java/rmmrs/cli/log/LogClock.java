package rmmrs.cli.log;

import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** Turns a log's times of day into microseconds since its first row, which never decrease. */
final class LogClock {
  /** What a time did to the clock. */
  enum Reading {
    FINE, UNREADABLE, STEPPED_BACK
  }

  private static final long SECOND = 1_000_000;
  private static final long HOUR = 3600 * SECOND;
  private static final long DAY = 24 * HOUR;
  private static final double LONGEST_SECONDS = 1e10;
  /** Threads take their time before their turn to write, so rows are slightly out of order. */
  private static final long JITTER = 5 * SECOND;
  /** A date and a zone are dropped: the wrap at midnight stands in for them. */
  private static final Pattern CLOCK = Pattern.compile("(?i)(?:[^:]{6,30}[ T])??(\\d{1,2}):(\\d\\d)(?::(\\d\\d))?"
      + "(?:[.,](\\d+)|:(\\d{6}))?[ \u00a0\u202f]?(?:([AP])\\.?M\\.?)? ?(?:Z|UTC|[+-]\\d\\d:?\\d\\d)?");
  /** How spreadsheets store a time. */
  private static final Pattern FRACTION_OF_DAY = Pattern.compile("0[.,]\\d+");
  private static final Pattern SECONDS = Pattern.compile("\\d{1,10}([.,]\\d+)?([eE](-\\d\\d?|\\+?0?\\d))?");

  private final Matcher clock = CLOCK.matcher("");
  private long period = DAY;
  private long latest = -1;
  private long elapsed;

  static boolean isTime(String text) {
    return CLOCK.matcher(text).matches();
  }

  long elapsedMicros() {
    return elapsed;
  }

  Reading advanceTo(String text) {
    return advanceTo(parse(text));
  }

  /** For seconds since some start, which never wrap. */
  Reading advanceToSeconds(String text) {
    period = Long.MAX_VALUE;
    double seconds = SECONDS.matcher(text).matches() ? Double.parseDouble(text.replace(',', '.')) : -1;
    return advanceTo(seconds > LONGEST_SECONDS ? -1 : Math.round(seconds * SECOND));
  }

  private Reading advanceTo(long time) {
    if (time < 0) {
      return Reading.UNREADABLE;
    }
    long forward = latest < 0 ? 0 : Math.floorMod(time - latest, period);
    if (period - forward <= JITTER) {
      return Reading.FINE;
    }
    boolean steppedBack = time < latest && forward > period / 2;
    latest = time;
    elapsed += steppedBack ? 0 : forward;
    return steppedBack ? Reading.STEPPED_BACK : Reading.FINE;
  }

  private long parse(String text) {
    if (!clock.reset(text).matches()) {
      return FRACTION_OF_DAY.matcher(text).matches()
          ? Math.round(Double.parseDouble(text.replace(',', '.')) * DAY) : -1;
    }
    long first = Long.parseLong(clock.group(1));
    long second = Long.parseLong(clock.group(2));
    // Some releases of RMM put a colon before the microseconds.
    String fraction = clock.group(4) != null ? clock.group(4) : clock.group(5);
    long micros = fraction == null ? 0 : Long.parseLong((fraction + "00000").substring(0, 6));
    if (clock.group(3) == null && fraction != null) {
      // Excel shows, and so saves, a time with a fraction as mm:ss.0.
      period = HOUR;
      return (first * 60 + second) * SECOND + micros;
    }
    period = DAY;
    long hours = clock.group(6) == null ? first : first % 12 + (clock.group(6).equalsIgnoreCase("P") ? 12 : 0);
    long seconds = clock.group(3) == null ? 0 : Long.parseLong(clock.group(3));
    return hours * HOUR + (second * 60 + seconds) * SECOND + micros;
  }
}
