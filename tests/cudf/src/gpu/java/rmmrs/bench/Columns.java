package rmmrs.bench;

import static rmmrs.bench.Inputs.GIB;
import static rmmrs.bench.Inputs.MIB;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import rmmrs.bench.table.Metric;

/** Loads tables into 90% of a pool, drops every other one, and asks for blocks of 32 MiB until one is refused. */
public final class Columns {
  private static final int COLUMNS = 30;
  private static final int WIDTHS = 6;

  private Columns() {}

  public static void main(String[] arguments) {
    Subject.install();
    Cuda.setDevice(0);
    Cuda.freeZero();
    for (long gib : new long[] {2, 16, 38, 78}) {
      Subject.initialize(gib * GIB);
      Subject.record("tables in " + gib + " GiB", Metric.FILLED, fill(gib * GIB));
      Rmm.shutdown();
    }
  }

  private static double fill(long pool) {
    SplittableRandom random = new SplittableRandom(1);
    List<DeviceMemoryBuffer> kept = new ArrayList<>();
    List<DeviceMemoryBuffer> dropped = new ArrayList<>();
    try {
      for (int table = 0; Rmm.getTotalBytesAllocated() < pool * 0.9; table++) {
        long rows = random.nextLong(100_000, 125_000);
        for (int column = 0; column < COLUMNS; column++) {
          (table % 2 == 0 ? kept : dropped).add(Rmm.alloc(rows << column % WIDTHS));
        }
      }
      while (!dropped.isEmpty()) {
        dropped.remove(dropped.size() - 1).close();
      }
      while (true) {
        kept.add(Rmm.alloc(32 * MIB));
      }
    } catch (OutOfMemoryError refused) {
      return 100.0 * Rmm.getTotalBytesAllocated() / pool;
    } finally {
      dropped.forEach(DeviceMemoryBuffer::close);
      kept.forEach(DeviceMemoryBuffer::close);
    }
  }
}
