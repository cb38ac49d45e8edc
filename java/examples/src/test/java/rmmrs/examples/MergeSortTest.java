package rmmrs.examples;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import org.junit.jupiter.api.Test;
import rmmrs.spill.TaskReport;

class MergeSortTest {
  @Test
  void sortsSixTimesThePoolThroughTheHostAndDisk() {
    long pool = 4 << 20;
    TaskReport report = MergeSort.run(pool);
    assertTrue(report.getPeakBytes() <= pool && report.getSplits() >= 5, report.toString());
    assertTrue(report.getSpilledBytes() >= 10 * pool && report.getSpilledToDiskBytes() >= 4 * pool, report.toString());
    assertEquals(0, report.getLeakedBuffers());
  }
}
