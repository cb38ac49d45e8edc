package rmmrs.cli;

/** One request of a log, granted or not. */
final class Allocation {
  final long line;
  final long micros;
  final long pointer;
  final long size;
  final LogStream stream;

  Allocation(Row row, LogStream stream) {
    line = row.line;
    micros = row.micros;
    pointer = row.pointer;
    size = row.size;
    this.stream = stream;
  }
}
