package rmmrs.bench.table;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ComparisonTest {
  private static Comparison of(String... lines) {
    return new Comparison(Stream.of(lines).map(line -> Sample.parse(line.replace(' ', '\t'))).toList());
  }

  private static List<String> rows(String... lines) {
    return of(lines).table().lines().skip(2).toList();
  }

  @Test
  void timesAreMediansAgainstTheFastestPeer() {
    assertEquals(List.of("| a | median time, ms | 20 | 90 | 50 | 1 | 2.50x |"), rows("POOL a TIME 90",
        "ours a TIME 900", "ours a TIME 10", "ours a TIME 20", "ARENA a TIME 40", "ARENA a TIME 60", "cpu a TIME 1"));
  }

  @Test
  void ratesAreComparedWithTheHighest() {
    assertEquals(List.of("| a | M steps/s | 3 | 0.250 | 6 | 0.50x |"),
        rows("ours a RATE 3", "POOL a RATE 0.25", "ARENA a RATE 6"));
  }

  @Test
  void theStandaloneJarIsNoPeerAndHasItsOwnRatio() {
    assertEquals(List.of("| a | M steps/s | 3 | 60 | 2 | 1.50x | 30.00x |"),
        rows("ours a RATE 3", "standalone a RATE 60", "ARENA a RATE 2"));
  }

  @Test
  void aTotalNeedsEveryWorkload() {
    Comparison both = of("ours scan,2 TIME 3", "ours join,2 TIME 4", "ours join,40 TIME 9", "ARENA scan,2 TIME 1");
    assertEquals(List.of(7.0, Double.NaN, Double.NaN), List.of(both.total(",2", Metric.TIME, "ours"),
        both.total(",2", Metric.TIME, "ARENA"), both.total(",2", Metric.RATE, "ours")));
  }

  @Test
  void countsAddUpAndGapsStayEmpty() {
    assertEquals(List.of("| a | failures | 2 | 1 |  |", "| b | median time, ms |  | 5 |  |"),
        rows("ours a FAILURES 1", "POOL b TIME 5", "ours a FAILURES 1", "POOL a FAILURES 1"));
  }

  @Test
  void aChecksumMayDifferFromNoPeerRoundOrExpectation() {
    assertEquals(List.of("peer", "round", "known"), of("ours fine CHECKSUM 1", "POOL fine CHECKSUM 1",
        "ours peer CHECKSUM 1", "POOL peer CHECKSUM 2", "ours round CHECKSUM 1", "ours round CHECKSUM 2",
        "ours known CHECKSUM 1", "expected known CHECKSUM 2").disputed());
  }

  @Test
  void aChecksumWithNothingBesideItIsNotCalledTheSame() {
    assertEquals(List.of("| a | checksum | 1 |  |", "| b | checksum | 1 | as expected |"),
        rows("ours a CHECKSUM 1", "ours b CHECKSUM 1", "expected b CHECKSUM 1"));
  }

  @Test
  void samplesAccumulateInAFile(@TempDir Path folder) throws IOException {
    Path file = folder.resolve("samples.tsv");
    List<Sample> samples = List.of(new Sample("ours", "scan, 2 GiB", Metric.TIME, "1.5"),
        new Sample("POOL", "scan", Metric.CHECKSUM, "3, 4"));
    samples.forEach(sample -> sample.appendTo(file));
    assertEquals(samples, Files.readAllLines(file).stream().map(Sample::parse).toList());
    assertThrows(IllegalArgumentException.class, () -> Sample.parse("ours\tcut short"));
  }
}
