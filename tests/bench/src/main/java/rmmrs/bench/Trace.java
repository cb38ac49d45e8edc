package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A clean, uncompressed allocation log, held in memory so that replaying it costs only allocator calls. */
final class Trace {
  private record Row(boolean allocates, int block, long size, Cuda.Stream stream) {}

  final long peak;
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
          streams.computeIfAbsent(stream, name -> new Cuda.Stream(true))));
      bytes += allocates ? size : -size;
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
        if (row.allocates) {
          live[row.block] = Rmm.alloc(row.size, row.stream);
        } else {
          release(row.block);
        }
      }
    } finally {
      for (int block = 0; block < live.length; block++) {
        if (live[block] != null) {
          release(block);
        }
      }
    }
  }

  private void release(int block) {
    live[block].close();
    live[block] = null;
  }
}
