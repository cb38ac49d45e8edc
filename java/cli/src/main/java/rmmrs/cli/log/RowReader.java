package rmmrs.cli.log;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import rmmrs.cli.log.Columns.Column;
import rmmrs.cli.log.Notes.Kind;

/** Picks the rows out of a file's lines. Other text is skipped; a damaged row is an error unless it is the last. */
final class RowReader {
  /** The end of the line, or of the JSON string that a container's runtime has put it in. */
  private static final String END = "(?=\\s*$|(?:\\\\r)?(?:\\\\n)?\")";
  /** A row that was written behind an unfinished line, or behind the prefix that a launcher gives every line. */
  private static final Pattern ROW_IN_TEXT = Pattern.compile("(?<!\\d)\\d{1,18},\\d\\d:\\d\\d:\\d\\d[.:]\\d+,"
      + "(?:allocate|free|allocate failure),[\\w()]+,\\d+,[\\w()]+" + END);
  private static final Pattern HEADER_IN_TEXT = Pattern.compile("(?<!,)" + Columns.STANDARD_HEADER + END);
  /** How kubectl and Docker Compose say which container a line is from. */
  private static final Pattern CONTAINER = Pattern.compile("\\[pod/[^]]+]|[\\w.-]+(?= +\\| )");
  private static final String HOW_TO_RECORD = "To record an allocation log, use Rmm.logTo(file) in Java, or "
      + "rmm.reinitialize(logging=True, log_file_name=...) in RMM's Python package. With spark-rapids, set "
      + "spark.rapids.memory.gpu.debug=STDOUT and take an executor's stdout.";
  /** Neighbouring fields of a row, whatever separates them. */
  private static final Pattern PIECE_OF_ROW = Pattern.compile(
      "(?i)[,;\t|][\" ]*(?:allocate|free|allocate failure)[\" ]*[,;\t|][\" ]*(?:0x|\\(nil)");

  private final Path file;
  private final LogLines lines;
  private final Notes notes;
  private final LogClock clock = new LogClock();
  private Columns columns;
  private long cutLine;
  private String cutText;
  private String container;
  private boolean isDebugLog;

  RowReader(Path file, LogLines lines, Notes notes) {
    this.file = file;
    this.lines = lines;
    this.notes = notes;
    isDebugLog = DebugLog.hasName(file);
  }

  static boolean belongsToLog(String line) {
    return PIECE_OF_ROW.matcher(line).find() || line.contains(Columns.STANDARD_HEADER);
  }

  /** Returns null at the end, after which it must not be called. */
  Row next() throws IOException {
    for (String line = lines.next(); line != null; line = lines.next()) {
      Row row;
      try {
        row = read(line);
      } catch (BadField e) {
        throw FileFailure.atLine(file, lines.number(), e.getMessage());
      }
      if (row != null) {
        refuseEarlierCut();
        return row;
      }
    }
    finish();
    return null;
  }

  private Row read(String line) {
    Columns layout = columns == null ? Columns.STANDARD : columns;
    List<String> fields = layout.split(line);
    Action action = Action.named(layout.get(fields, Column.ACTION));
    // Without a header, only a time shows that the columns are where RMM puts them.
    boolean placed = columns != null || LogClock.isTime(layout.get(fields, Column.TIME));
    if (action != null && placed && fields.size() >= layout.neededWidth) {
      try {
        return parse(line, layout, fields, action);
      } catch (BadField e) {
        return recover(line, e);
      }
    }
    if (fields.stream().allMatch(String::isEmpty) || readHeader(line)) {
      return null;
    }
    boolean holdsRow = ROW_IN_TEXT.matcher(line).find();
    // The tail of a file may start inside a row.
    if (!resemblesRow(line, layout, fields) || lines.number() == 1 && !holdsRow) {
      isDebugLog |= columns == null && DebugLog.hasLine(line);
      notes.add(Kind.OTHER_TEXT, lines.number(), line);
      return null;
    }
    if (columns != null && fields.size() < layout.neededWidth && !(holdsRow && columns.isStandard())) {
      return markCut(line);
    }
    return recover(line, new BadField(columns == null
        ? "found " + Text.quote(line) + " before a header that names the Action, Pointer and Size columns"
        : "the action " + Text.quote(layout.get(fields, Column.ACTION))
            + " is not allocate, free or allocate failure, in " + Text.quote(line)));
  }

  private Row parse(String line, Columns layout, List<String> fields, Action action) {
    // An unquoted comma in a number shifts every later field.
    if (fields.size() > layout.width && !layout.endsInLocation
        && !String.join("", fields.subList(layout.width, fields.size())).isEmpty()) {
      throw new BadField("the row has " + fields.size() + " fields, but the header has " + layout.width);
    }
    Row row = new Row();
    row.line = lines.number();
    row.text = line;
    row.action = action;
    if (layout.has(Column.THREAD)) {
      row.thread = Numbers.whole("thread", layout.get(fields, Column.THREAD), layout.separator);
    }
    if (action != Action.FAILURE) {
      row.pointer = Numbers.handle("pointer", layout.get(fields, Column.POINTER));
    }
    String size = layout.get(fields, Column.SIZE);
    // A C client may ask for any 64-bit size, such as a negative one that it has cast.
    row.size = action == Action.FAILURE ? Numbers.saturated("size", size, layout.separator)
        : Numbers.whole("size", size, layout.separator);
    row.lacksSize = layout.isEventLog && action == Action.FREE && row.size == 0;
    row.isReallocation = layout.get(fields, Column.ACTION).equalsIgnoreCase("realloc");
    if (layout.has(Column.STREAM)) {
      row.stream = Numbers.handle("stream", layout.get(fields, Column.STREAM));
    }
    if (action == Action.ALLOCATE && row.pointer == 0 && row.size > 0) {
      throw new BadField("an allocation of " + row.size + " bytes has a null pointer");
    }
    if (!lines.ended() && !(line.endsWith("\"") && line.chars().filter(c -> c == '"').count() % 2 == 0)) {
      row.openColumn = layout.at(fields.size() - 1);
    }
    if (layout.has(Column.TIME)) {
      row.micros = elapsedAt(layout.get(fields, Column.TIME), layout.isEventLog);
    }
    if (columns == null) {
      columns = layout;
      notes.add(Kind.NO_HEADER, row.line, line);
    }
    return row;
  }

  private long elapsedAt(String time, boolean isInSeconds) {
    LogClock.Reading reading = isInSeconds ? clock.advanceToSeconds(time) : clock.advanceTo(time);
    if (reading != LogClock.Reading.FINE) {
      Kind kind = reading == LogClock.Reading.UNREADABLE ? Kind.UNREADABLE_TIME : Kind.CLOCK_STEPPED_BACK;
      notes.add(kind, lines.number(), time);
    }
    return clock.elapsedMicros();
  }

  private boolean readHeader(String line) {
    Columns header = HEADER_IN_TEXT.matcher(line).find() ? Columns.STANDARD : Columns.ofHeader(line);
    if (header == null) {
      return false;
    }
    if (columns != null) {
      notes.add(Kind.REPEATED_HEADER, lines.number(), "");
    }
    columns = header;
    for (Column column : Column.values()) {
      if (!header.has(column) && !(header.isEventLog && column == Column.THREAD)) {
        notes.add(Kind.MISSING_COLUMN, lines.number(), column.name().toLowerCase(Locale.ROOT));
      }
    }
    return true;
  }

  private boolean resemblesRow(String line, Columns layout, List<String> fields) {
    return PIECE_OF_ROW.matcher(line).find()
        || Numbers.isDigits(layout.get(fields, Column.THREAD)) && LogClock.isTime(layout.get(fields, Column.TIME))
        || layout.get(fields, Column.POINTER).startsWith("0x") && Numbers.isDigits(layout.get(fields, Column.SIZE))
        || columns != null && !lines.ended() && Numbers.isDigits(fields.get(0));
  }

  private Row recover(String line, BadField problem) {
    Matcher row = ROW_IN_TEXT.matcher(line);
    if (row.find() && row.start() > 0 && (columns == null || columns.isStandard())) {
      String prefix = line.substring(0, row.start());
      if (!resemblesRow(prefix, Columns.STANDARD, Columns.STANDARD.split(prefix))) {
        refuseSecondContainer(prefix);
        notes.add(Kind.OTHER_TEXT, lines.number(), prefix);
        return read(row.group());
      }
    }
    if (!lines.ended() && columns != null && mayBeCut(line)) {
      return markCut(line);
    }
    throw problem;
  }

  /** Processes use the same addresses, so their rows cannot be read as one log. */
  private void refuseSecondContainer(String prefix) {
    Matcher name = CONTAINER.matcher(prefix);
    if (name.lookingAt()) {
      if (container != null && !container.equals(name.group())) {
        throw new BadField("the file mixes the rows of " + Text.quote(container) + " and " + Text.quote(name.group())
            + "; keep those of one container");
      }
      container = name.group();
    }
  }

  /** Cutting a row spoils only its last field. */
  private boolean mayBeCut(String line) {
    List<String> fields = columns.split(line);
    Column last = columns.at(fields.size() - 1);
    String value = fields.get(fields.size() - 1).toLowerCase(Locale.ROOT);
    if (last == Column.ACTION) {
      return "allocate failure".startsWith(value) || "free".startsWith(value);
    }
    return last != null && (value.equals("0x") || "(nil".startsWith(value))
        || last == Column.POINTER && value.equals("0");
  }

  private Row markCut(String line) {
    refuseEarlierCut();
    cutLine = lines.number();
    cutText = line;
    return null;
  }

  private void refuseEarlierCut() {
    if (cutText != null) {
      throw FileFailure.atLine(file, cutLine, "the row " + Text.quote(cutText) + " lacks fields, or separates "
          + "them unlike the header, and more rows follow; if other output was written into it, mend or delete it");
    }
  }

  private void finish() {
    if (cutText != null) {
      notes.add(Kind.CUT_ROW, cutLine, cutText);
    }
    if (lines.gzipCutOff()) {
      notes.add(Kind.CUT_GZIP, lines.number(), "");
    }
    if (columns == null) {
      throw new FileFailure(file, (isDebugLog ? "holds RMM's debug log, which has messages but no allocations"
          : lines.number() == 0 ? "is empty"
          : "is not an RMM allocation log: no line is a row, or a header such as " + Columns.STANDARD_HEADER)
          + ". " + HOW_TO_RECORD);
    }
  }
}
