package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmHolders;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;

/** A clean, uncompressed allocation log, held in memory so that replaying it costs only allocator calls. */
final class Trace {
  private record Row(boolean allocates, int block, long size, Cuda.Stream stream, long nanoOfDay) {}

  final long peak;
  private int rowsToPeak;
  private final List<Row> rows = new ArrayList<>();
  private final DeviceMemoryBuffer[] live;

  Trace(Path file) throws IOException {
    Map<String, Integer> blockAt = new HashMap<>();
    Map<String, Cuda.Stream> streams = new HashMap<>(Map.of("0x0", Cuda.DEFAULT_STREAM));
    List<String> lines = Files.readAllLines(file);
    long bytes = 0;
    long most = 0;
    for (String line : lines.subList(1, lines.size())) {
      String[] cells = line.split(",");
      if (cells[2].equals("allocate failure")) {
        continue;
      }
      // This handle names another stream in each thread.
      String stream = cells[5].equals("0x2") ? cells[0] : cells[5];
      boolean allocates = cells[2].equals("allocate");
      if (allocates) {
        blockAt.put(cells[3], rows.size());
      }
      long size = Long.parseLong(cells[4]);
      rows.add(new Row(allocates, blockAt.get(cells[3]), size,
          streams.computeIfAbsent(stream, name -> new Cuda.Stream(true)), LocalTime.parse(cells[1]).toNanoOfDay()));
      bytes += allocates ? size : -size;
      rowsToPeak = bytes > most ? rows.size() : rowsToPeak;
      most = Math.max(most, bytes);
    }
    peak = most;
    live = new DeviceMemoryBuffer[rows.size()];
  }

  static List<Path> in(String folder) throws IOException {
    try (var files = Files.list(Path.of(folder))) {
      return files.filter(file -> file.toString().endsWith(".csv")).sorted().toList();
    }
  }

  static String nameOf(Path file) {
    return file.getFileName().toString().replace(".csv", "");
  }

  void replay() {
    try {
      for (Row row : rows) {
        call(row);
      }
    } finally {
      releaseAll();
    }
  }

  /** One thread makes the calls of all, so it has less time for call sites than any of them had. */
  RmmHolders replayToPeakAtItsPace() {
    long offset = System.nanoTime() - rows.get(0).nanoOfDay;
    try {
      for (Row row : rows.subList(0, rowsToPeak)) {
        LockSupport.parkNanos(offset + row.nanoOfDay - System.nanoTime());
        call(row);
      }
      return RmmHolders.now();
    } finally {
      releaseAll();
    }
  }

  private void call(Row row) {
    if (row.allocates) {
      live[row.block] = Rmm.alloc(row.size, row.stream);
    } else {
      release(row.block);
    }
  }

  private void releaseAll() {
    for (int block = 0; block < live.length; block++) {
      if (live[block] != null) {
        release(block);
      }
    }
  }

  private void release(int block) {
    live[block].close();
    live[block] = null;
  }
}
