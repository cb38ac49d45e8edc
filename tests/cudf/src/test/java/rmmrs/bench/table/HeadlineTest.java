package rmmrs.bench.table;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class HeadlineTest {
  @Test
  void eachSetupHasItsMedianAndRangeAndEachBaselineItsRatio() {
    List<Sample> samples = Stream.of("defaults q1 TIME 90", "ours q1 TIME 50", "defaults q1 TIME 120",
        "ours q1 TIME 40", "defaults q1 TIME 100", "ours q1 TIME 70", "ours q1 CHECKSUM x", "ours all FALLBACKS 3")
        .map(line -> Sample.parse(line.replace(' ', '\t'))).toList();
    assertEquals(List.of("| q1 | median time, ms | 100 (90 to 120) | 50 (40 to 70) | 2.00 |  |",
        "| all | fallbacks |  | 3 |  |  |"), new Headline(samples).table().lines().skip(2).toList());
  }
}
