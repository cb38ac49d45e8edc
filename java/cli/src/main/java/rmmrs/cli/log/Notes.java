package rmmrs.cli.log;

import java.util.ArrayList;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;

/** What the reader skipped or assumed: a count and the first case of each kind. */
public final class Notes {
  /** The keys appear in JSON, so they never change. */
  enum Kind {
    OTHER_TEXT("otherText", "Skipped text that is not a row"),
    REPEATED_HEADER("repeatedHeader", "Skipped a repeated header; if it starts another process's log, split the file"),
    NO_HEADER("noHeader", "Found rows before any header, and assumed RMM's column order"),
    MISSING_COLUMN("missingColumn", "Took a column that the header lacks as 0"),
    CUT_ROW("cutRow", "Skipped a last row that may be cut off"),
    NO_LINE_END("noLineEnd", "Kept a last row that has no line end, since it agrees with earlier rows"),
    CUT_GZIP("cutGzip", "Read gzip data that is cut off as far as it goes"),
    UNREADABLE_TIME("unreadableTime", "Gave a row with an unreadable time the time of the row before"),
    CLOCK_STEPPED_BACK("clockSteppedBack", "Kept the file's order where the time goes backwards"),
    ZERO_SIZE("zeroSize", "Skipped a row of size 0"),
    UNMATCHED_FREE("unmatchedFree", "Skipped a free with no allocation"),
    MISSING_FREE("missingFree", "Assumed a free where a live address was allocated again"),
    SIZE_MISMATCH("sizeMismatch", "Used the allocation's size for a free that gives another"),
    CUT_LINE("cutLine", "The dump is cut off inside a line, which is not counted"),
    MISSING_LINES("missingLines", "The dump is cut off or was filtered: it ends before its header says it should"),
    OPEN_LINE("noLineEnd", "Counted a last line that has no line end, although its number may be cut off"),
    JOINED_DUMPS("joinedDumps", "Added a further dump to the first, so memory that is in both counts twice");

    private final String key;
    private final String meaning;

    Kind(String key, String meaning) {
      this.key = key;
      this.meaning = meaning;
    }
  }

  private static final class Note {
    long count;
    long firstLine;
    String firstText;
  }

  private final Map<Kind, Note> notes = new EnumMap<>(Kind.class);

  void add(Kind kind, long line, String text) {
    Note note = notes.computeIfAbsent(kind, unused -> new Note());
    if (note.count++ == 0) {
      note.firstLine = line;
      note.firstText = Text.excerpt(text);
    }
  }

  boolean has(Kind kind) {
    return notes.containsKey(kind);
  }

  public List<String> sentences() {
    List<String> sentences = new ArrayList<>();
    notes.forEach((kind, note) -> sentences.add(kind.meaning + " ("
        + (note.count > 1 ? Text.count(note.count) + " times, first at " : "") + "line " + note.firstLine
        + (note.firstText.isEmpty() ? "" : ": '" + note.firstText + "'") + ")"));
    return sentences;
  }

  public Object[] toJson() {
    return notes.entrySet().stream().map(note -> Json.object("kind", note.getKey().key, "count", note.getValue().count,
        "firstLine", note.getValue().firstLine, "firstText", note.getValue().firstText)).toArray();
  }
}
