package rmmrs.cli.log;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/** What a header says: the separator, and which field holds what. */
final class Columns {
  /** In the order that RMM writes them. */
  enum Column {
    THREAD, TIME, ACTION, POINTER, SIZE, STREAM
  }

  private static final String SEPARATORS = ",;\t|";
  /** What the first form of RMM's log calls the columns. */
  private static final List<String> EVENT_LOG_NAMES = Arrays.asList("THREAD", "START", "EVENTTYPE", "ADDRESS");
  static final String STANDARD_HEADER = "Thread,Time,Action,Pointer,Size,Stream";
  static final Columns STANDARD = ofHeader(STANDARD_HEADER);

  final char separator;
  /** Whether it is the first form of RMM's log, which has times in seconds, no threads, and frees without a size. */
  final boolean isEventLog;
  /** Whether the last column is a file's path, which may have the separator in it. */
  final boolean endsInLocation;
  /** The fields in the header, and how many of them a row needs. */
  final int width;
  final int neededWidth;
  private final int[] indexes;

  private Columns(char separator, int[] indexes, List<String> names, boolean isEventLog) {
    this.isEventLog = isEventLog;
    this.separator = separator;
    this.indexes = indexes;
    width = names.size();
    endsInLocation = names.get(width - 1).equals("LOCATION");
    neededWidth = Arrays.stream(indexes).max().orElse(0) + 1;
  }

  /** Returns null unless the line names the action, pointer and size columns. */
  static Columns ofHeader(String line) {
    String lowerCase = line.toLowerCase(Locale.ROOT);
    if (!lowerCase.contains("action") && !lowerCase.contains("event")) {
      return null;
    }
    for (char separator : SEPARATORS.toCharArray()) {
      List<String> names = split(line, separator);
      // Drops units, as in "Size (bytes)", and marks, as in "# Thread".
      names.replaceAll(name -> name.toUpperCase(Locale.ROOT).replaceAll("\\(BYTES?\\)|[^A-Z0-9]", ""));
      boolean isEventLog = names.contains("EVENTTYPE") && !names.contains(Column.ACTION.name());
      if (isEventLog) {
        names.replaceAll(name ->
            EVENT_LOG_NAMES.contains(name) ? Column.values()[EVENT_LOG_NAMES.indexOf(name)].name() : name);
      }
      int[] indexes = Arrays.stream(Column.values()).mapToInt(column -> names.indexOf(column.name())).toArray();
      Columns columns = new Columns(separator, indexes, names, isEventLog);
      if (columns.has(Column.ACTION) && columns.has(Column.POINTER) && columns.has(Column.SIZE)) {
        for (Column column : Column.values()) {
          if (names.lastIndexOf(column.name()) != indexes[column.ordinal()]) {
            throw new BadField("the header has two " + column.name().toLowerCase(Locale.ROOT) + " columns");
          }
        }
        return columns;
      }
      // Taking it for other text would read the rows below by the wrong columns, or in the wrong unit.
      // A table that a job prints may have an action and a size too, but no thread or stream.
      if (columns.has(Column.ACTION) && (columns.has(Column.POINTER)
          || columns.has(Column.SIZE) && (columns.has(Column.THREAD) || columns.has(Column.STREAM)))) {
        throw new BadField("the header " + Text.quote(line) + " needs a Pointer column and a Size column in bytes");
      }
    }
    return null;
  }

  boolean isStandard() {
    return separator == STANDARD.separator && Arrays.equals(indexes, STANDARD.indexes);
  }

  boolean has(Column column) {
    return indexes[column.ordinal()] >= 0;
  }

  /** Returns the column that a field is in, or null for one that is not read. */
  Column at(int index) {
    return Arrays.stream(Column.values()).filter(c -> indexes[c.ordinal()] == index).findAny().orElse(null);
  }

  /** Returns "" if the header or the row lacks the column. */
  String get(List<String> fields, Column column) {
    int index = indexes[column.ordinal()];
    return index >= 0 && index < fields.size() ? fields.get(index) : "";
  }

  List<String> split(String line) {
    return split(line, separator);
  }

  /** Quotes end with the line. A CSV parser would let a stray one in a stderr message swallow the rows after it. */
  private static List<String> split(String line, char separator) {
    List<String> fields = new ArrayList<>();
    boolean quoted = false;
    int start = 0;
    for (int i = 0; i < line.length(); i++) {
      char c = line.charAt(i);
      if (c == '"') {
        quoted = !quoted && line.indexOf('"', i + 1) > 0;
      } else if (c == separator && !quoted) {
        fields.add(bare(line, start, i));
        start = i + 1;
      }
    }
    fields.add(bare(line, start, line.length()));
    return fields;
  }

  private static String bare(String line, int from, int to) {
    int start = from;
    int end = to;
    while (start < end && (isPadding(line.charAt(start)) || line.charAt(start) == '=')) {
      start++;
    }
    while (start < end && isPadding(line.charAt(end - 1))) {
      end--;
    }
    return line.substring(start, end);
  }

  private static boolean isPadding(char c) {
    return c <= ' ' || c == '"' || c == '\'' || c == '\u00a0' || c == '\u200b';
  }
}
