package rmmrs.bench;

import ai.rapids.cudf.HostMemoryBuffer;
import java.util.SplittableRandom;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;

/** Access to a pageable host buffer. {@link RunSpeed} sets the size. */
@State(Scope.Thread)
public class HostSpeed {
  /** In bytes. */
  @Param("4096")
  public int size;
  private HostMemoryBuffer buffer;
  private HostMemoryBuffer other;
  private byte[] bytes;
  private long[] longs;
  private int[] offsets;

  @Setup
  public void open() {
    buffer = HostMemoryBuffer.allocateRaw(size);
    other = HostMemoryBuffer.allocateRaw(size);
    buffer.setMemory(0, size, (byte) 1);
    bytes = new byte[size];
    longs = new long[size / Long.BYTES];
    offsets = new SplittableRandom(1).ints(size / Integer.BYTES, 0, size - Integer.BYTES).toArray();
  }

  @TearDown
  public void close() {
    buffer.close();
    other.close();
  }

  @Benchmark
  public long getLong() {
    long sum = 0;
    for (long offset = 0; offset < size; offset += Long.BYTES) {
      sum += buffer.getLong(offset);
    }
    return sum;
  }

  @Benchmark
  public void setInt() {
    for (int index = 0; index < size / Integer.BYTES; index++) {
      buffer.setInt((long) index * Integer.BYTES, index);
    }
  }

  @Benchmark
  public int getIntAtRandom() {
    int sum = 0;
    for (int offset : offsets) {
      sum += buffer.getInt(offset);
    }
    return sum;
  }

  /** Twelve accesses in one loop, which is more than the JIT inlines through {@code java.lang.foreign}. */
  @Benchmark
  public void rows() {
    for (long row = 0; row < size; row += 32) {
      other.setLong(row, buffer.getLong(row));
      other.setDouble(row + 8, buffer.getDouble(row + 8));
      other.setInt(row + 16, buffer.getInt(row + 16));
      other.setFloat(row + 20, buffer.getFloat(row + 20));
      other.setShort(row + 24, buffer.getShort(row + 24));
      other.setByte(row + 26, buffer.getByte(row + 26));
    }
  }

  @Benchmark
  public void getBytes() {
    buffer.getBytes(bytes, 0, 0, size);
  }

  @Benchmark
  public void setLongs() {
    buffer.setLongs(0, longs, 0, longs.length);
  }

  @Benchmark
  public void copy() {
    other.copyFromHostBuffer(0, buffer, 0, size);
  }

  @Benchmark
  public void fill() {
    buffer.setMemory(0, size, (byte) 2);
  }

  @Benchmark
  public void allocate() {
    HostMemoryBuffer.allocateRaw(size).close();
  }
}
