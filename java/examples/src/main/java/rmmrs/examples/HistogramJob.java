package rmmrs.examples;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmByteSize;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;

/**
 * A Spark job that keeps more data in device buffers than the pool holds. Each task needs its partition's maximum
 * before it can count a single value, so all of its batches are alive at once.
 *
 * <p>Arguments: the number of partitions (8), and the size of each (256MiB).
 */
public final class HistogramJob {
  private static final int BATCH_ROWS = 1 << 19;
  private static final int BUCKETS = 10;

  private HistogramJob() {}

  /** Some rows of a batch. Splitting one allocates nothing. */
  private static final class Rows {
    final SpillableBuffer batch;
    final int first;
    final int count;

    Rows(SpillableBuffer batch, int first, int count) {
      this.batch = batch;
      this.first = first;
      this.count = count;
    }

    List<Rows> halves() {
      int half = count / 2;
      return half == 0 ? null
          : Arrays.asList(new Rows(batch, first, half), new Rows(batch, first + half, count - half));
    }
  }

  /** Prints the histogram, and fails unless it equals the one computed without device buffers. */
  public static void main(String[] arguments) {
    int partitions = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 8;
    long bytes = RmmByteSize.parse(arguments.length > 1 ? arguments[1] : "256MiB");
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("histogram"))) {
      JavaRDD<Integer> seeds =
          spark.parallelize(IntStream.range(0, partitions).boxed().collect(Collectors.toList()), partitions);
      long[] onDevice = seeds.map(seed -> countOnDevice(seed, bytes)).reduce(HistogramJob::sum);
      long[] onHeap = seeds.map(seed -> countOnHeap(seed, bytes)).reduce(HistogramJob::sum);
      if (!Arrays.equals(onDevice, onHeap)) {
        throw new IllegalStateException(Arrays.toString(onDevice) + " is not " + Arrays.toString(onHeap));
      }
      System.out.println("Histogram, the same with and without device buffers: " + Arrays.toString(onDevice));
    }
  }

  /** Counts one partition. It must run in a Spark task. */
  public static long[] countOnDevice(int seed, long bytes) {
    MemoryTask task = MemoryTask.current();
    List<SpillableBuffer> batches = new ArrayList<>();
    try (Cuda.Stream stream = new Cuda.Stream(true)) {
      long maximum = 0;
      for (int index = 0; index < batchesIn(bytes); index++) {
        long[] values = generate(seed, index);
        maximum = Math.max(maximum, maximumOf(values));
        batches.add(task.retry(() -> upload(values, stream)));
      }
      long top = maximum;
      long[] counts = new long[BUCKETS];
      for (SpillableBuffer batch : batches) {
        // Only what a finished attempt returns is added up, so a repeated attempt counts nothing twice.
        for (long[] part : task.retry(new Rows(batch, 0, BATCH_ROWS), Rows::halves, rows -> count(rows, top, stream))) {
          counts = sum(counts, part);
        }
      }
      return counts;
    } finally {
      batches.forEach(SpillableBuffer::close);
    }
  }

  /** Counts the same partition without device buffers. */
  public static long[] countOnHeap(int seed, long bytes) {
    int batches = batchesIn(bytes);
    long top = IntStream.range(0, batches).mapToLong(index -> maximumOf(generate(seed, index))).max().orElse(0);
    return IntStream.range(0, batches).mapToObj(index -> histogram(generate(seed, index), top))
        .reduce(new long[BUCKETS], HistogramJob::sum);
  }

  private static SpillableBuffer upload(long[] values, Cuda.Stream stream) {
    try (HostMemoryBuffer host = HostMemoryBuffer.allocate((long) Long.BYTES * values.length)) {
      host.setLongs(0, values, 0, values.length);
      SpillableBuffer batch = SpillStore.current().allocate(host.getLength(), stream);
      try (DeviceMemoryBuffer device = batch.pin(stream)) {
        device.copyFromHostBuffer(host, stream);
        return batch;
      } catch (RuntimeException | OutOfMemoryError e) {
        batch.close();
        throw e;
      }
    }
  }

  /** A real job would launch a kernel from the input to the output, where this one copies. */
  private static long[] count(Rows rows, long top, Cuda.Stream stream) {
    long bytes = (long) Long.BYTES * rows.count;
    try (DeviceMemoryBuffer input = rows.batch.pin(stream);
        DeviceMemoryBuffer output = Rmm.alloc(bytes, stream);
        HostMemoryBuffer host = HostMemoryBuffer.allocate(bytes)) {
      output.copyFromDeviceBufferAsync(0, input, (long) Long.BYTES * rows.first, bytes, stream);
      host.copyFromDeviceBuffer(output, stream);
      long[] values = new long[rows.count];
      host.getLongs(values, 0, 0, rows.count);
      return histogram(values, top);
    }
  }

  private static int batchesIn(long bytes) {
    return (int) Math.max(1, bytes / Long.BYTES / BATCH_ROWS);
  }

  private static long[] generate(int seed, int batch) {
    SplittableRandom random = new SplittableRandom((long) seed << 32 | batch);
    long[] values = new long[BATCH_ROWS];
    Arrays.setAll(values, unused -> random.nextLong(1L << 30) + random.nextLong(1L << 30));
    return values;
  }

  private static long maximumOf(long[] values) {
    return Arrays.stream(values).max().orElse(0);
  }

  private static long[] histogram(long[] values, long top) {
    long[] counts = new long[BUCKETS];
    for (long value : values) {
      counts[(int) (value * BUCKETS / (top + 1))]++;
    }
    return counts;
  }

  private static long[] sum(long[] left, long[] right) {
    return IntStream.range(0, BUCKETS).mapToLong(bucket -> left[bucket] + right[bucket]).toArray();
  }
}
