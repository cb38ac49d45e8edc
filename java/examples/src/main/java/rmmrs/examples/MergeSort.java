package rmmrs.examples;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.TaskReport;

/**
 * An external merge sort of six times the pool. It sorts each batch into a run, and then merges the runs one range of
 * keys at a time. It never asks what fits or where a buffer is: the retry block halves a range until it fits.
 *
 * <p>The argument is the size of the pool (32MiB).
 */
public final class MergeSort {
  private static final int BATCHES = 24;
  private static final int BATCHES_PER_POOL = 4;

  private final SpillStore store;
  private final Cuda.Stream stream;
  private final List<SpillableBuffer> runs = new ArrayList<>();
  private long inputSum;

  /** The keys from {@code low} up to, but not including, {@code high}. */
  private static final class Keys {
    final long low;
    final long high;

    Keys(long low, long high) {
      this.low = low;
      this.high = high;
    }

    List<Keys> halves() {
      long middle = low + (high - low) / 2;
      return middle == low ? null : Arrays.asList(new Keys(low, middle), new Keys(middle, high));
    }
  }

  private MergeSort(SpillStore store, Cuda.Stream stream) {
    this.store = store;
    this.stream = stream;
  }

  /** Sorts, and prints the task's report. */
  public static void main(String[] arguments) {
    long poolSize = RmmByteSize.parse(arguments.length > 0 ? arguments[0] : "32MiB");
    TaskReport report = run(poolSize);
    System.out.println("Sorted " + BATCHES / BATCHES_PER_POOL + " times a pool of " + RmmByteSize.format(poolSize)
        + ", and every key is in order. " + report);
  }

  /** Throws unless the output has the input's keys in order. */
  static TaskReport run(long poolSize) {
    Rmm.initialize(RmmAllocationMode.POOL, null, poolSize);
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(2 * poolSize));
        Cuda.Stream stream = new Cuda.Stream(true)) {
      MemoryTask task = store.openTask("sort");
      try {
        new MergeSort(store, stream).sort(task, poolSize / BATCHES_PER_POOL / Long.BYTES);
      } finally {
        task.close();
      }
      return task.getReport();
    } finally {
      Rmm.shutdown();
    }
  }

  private void sort(MemoryTask task, long batchKeys) {
    for (int seed = 0; seed < BATCHES; seed++) {
      SpillableBuffer batch = store.adoptFromHost(generate(seed, batchKeys));
      task.retry(() -> {
        try (DeviceMemoryBuffer keys = batch.pin(stream)) {
          sortOnDevice(keys);
          return null;
        }
      });
      runs.add(batch);
    }
    List<SpillableBuffer> output = task.retry(new Keys(0, Long.MAX_VALUE), Keys::halves, this::merge);
    runs.forEach(SpillableBuffer::close);
    verify(task, output, BATCHES * batchKeys);
  }

  /** Gathers these keys from every run, wherever that is, without bringing the runs back. */
  private SpillableBuffer merge(Keys keys) {
    long[] starts = runs.stream().mapToLong(run -> offsetOf(keys.low, run)).toArray();
    long[] ends = runs.stream().mapToLong(run -> offsetOf(keys.high, run)).toArray();
    DeviceMemoryBuffer merged = Rmm.alloc(Arrays.stream(ends).sum() - Arrays.stream(starts).sum(), stream);
    try {
      long filled = 0;
      for (int run = 0; run < runs.size(); run++) {
        runs.get(run).read(starts[run], merged, filled, ends[run] - starts[run], stream);
        filled += ends[run] - starts[run];
      }
      sortOnDevice(merged);
      // The output is not needed until the end, so it leaves before the runs do.
      return store.adopt(merged, stream).setPriority(-1);
    } catch (RuntimeException | OutOfMemoryError e) {
      merged.close();
      throw e;
    }
  }

  /** Finds a run's first key that is not below {@code key}. */
  private long offsetOf(long key, SpillableBuffer run) {
    try (HostMemoryBuffer probe = HostMemoryBuffer.allocate(Long.BYTES)) {
      long low = 0;
      for (long high = run.getLength() / Long.BYTES; low < high; ) {
        long middle = (low + high) / 2;
        run.read(middle * Long.BYTES, probe, 0, Long.BYTES, stream);
        if (probe.getLong(0) < key) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      return low * Long.BYTES;
    }
  }

  /** A real job would launch a kernel. This sorts on the host, so that the example also runs without a GPU. */
  private void sortOnDevice(DeviceMemoryBuffer buffer) {
    long[] keys = download(buffer);
    Arrays.parallelSort(keys);
    try (HostMemoryBuffer host = HostMemoryBuffer.allocate(buffer.getLength())) {
      host.setLongs(0, keys, 0, keys.length);
      buffer.copyFromHostBuffer(host, stream);
    }
  }

  private long[] download(DeviceMemoryBuffer buffer) {
    long[] keys = new long[Math.toIntExact(buffer.getLength() / Long.BYTES)];
    try (HostMemoryBuffer host = HostMemoryBuffer.allocate(buffer.getLength())) {
      host.copyFromDeviceBuffer(buffer, stream);
      host.getLongs(keys, 0, 0, keys.length);
    }
    return keys;
  }

  private HostMemoryBuffer generate(int seed, long count) {
    SplittableRandom random = new SplittableRandom(seed);
    HostMemoryBuffer batch = HostMemoryBuffer.allocate(count * Long.BYTES);
    for (long offset = 0; offset < batch.getLength(); offset += Long.BYTES) {
      long key = random.nextLong(Long.MAX_VALUE);
      batch.setLong(offset, key);
      inputSum += key;
    }
    return batch;
  }

  private void verify(MemoryTask task, List<SpillableBuffer> output, long inputKeys) {
    long previous = 0;
    long count = 0;
    long sum = 0;
    for (SpillableBuffer part : output) {
      long[] keys = task.retry(() -> {
        try (DeviceMemoryBuffer pinned = part.pinReadOnly(stream)) {
          return download(pinned);
        }
      });
      part.close();
      for (long key : keys) {
        if (key < previous) {
          throw new IllegalStateException("Key " + count + " is out of order");
        }
        previous = key;
        count++;
        sum += key;
      }
    }
    if (count != inputKeys || sum != inputSum) {
      throw new IllegalStateException("The output's " + count + " keys are not the input's " + inputKeys);
    }
  }
}
