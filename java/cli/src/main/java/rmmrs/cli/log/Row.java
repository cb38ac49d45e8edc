package rmmrs.cli.log;

/** One row of a log, as it was written. */
final class Row {
  long line;
  String text;
  long thread;
  /** Since the log's first row. */
  long micros;
  Action action;
  long pointer;
  long size;
  /** Whether it is a free in a log that gives those no size. */
  boolean lacksSize;
  /** Whether it may take the place of a live block at its address. */
  boolean isReallocation;
  long stream;
  /** The column that the file ends in without a line end, so that its value may be cut short; else null. */
  Columns.Column openColumn;
}
