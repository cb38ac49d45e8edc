package rmmrs.bench.table;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;

/** One measurement, which is one tab-separated line of the raw results. */
public record Sample(String subject, String workload, Metric metric, String value) {
  /** Our pool under NVIDIA's jar. */
  public static final String OURS = "ours";
  /** Our own jar in place of NVIDIA's. */
  public static final String STANDALONE = "standalone";
  /** The subject of checksums that are known in advance. */
  public static final String EXPECTED = "expected";

  static Sample parse(String line) {
    String[] cells = line.split("\t");
    if (cells.length != 4) {
      throw new IllegalArgumentException("Not a sample: " + line);
    }
    return new Sample(cells[0], cells[1], Metric.valueOf(cells[2]), cells[3]);
  }

  /** Writes at once, so that a JVM that is killed loses nothing. */
  public void appendTo(Path file) {
    String line = String.join("\t", subject, workload, metric.name(), value) + "\n";
    try {
      Files.writeString(file, line, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
    } catch (IOException failure) {
      throw new UncheckedIOException(failure);
    }
  }
}
