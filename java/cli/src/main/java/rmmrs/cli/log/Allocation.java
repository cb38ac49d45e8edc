package rmmrs.cli.log;

/** One request of a log, granted or not. */
public final class Allocation {
  public final long line;
  public final long micros;
  public final long thread;
  public final long pointer;
  public final long size;
  public final LogStream stream;

  Allocation(Row row, LogStream stream) {
    line = row.line;
    micros = row.micros;
    thread = row.thread;
    pointer = row.pointer;
    size = row.size;
    this.stream = stream;
  }
}
