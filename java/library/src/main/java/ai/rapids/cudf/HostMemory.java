package ai.rapids.cudf;

import java.nio.ByteBuffer;

/** Unchecked operations on ranges of host memory, over the {@link HostAccess} of this version of Java. */
final class HostMemory {
  /** Long operations are cut up, because the JVM cannot pause a thread inside one. */
  private static final long LONGEST_STEP = 1 << 20;

  private HostMemory() {}

  static long allocate(long bytes) {
    long address = bytes == 0 ? 0 : HostAccess.allocate(bytes);
    if (address == 0 && bytes != 0) {
      throw new OutOfMemoryError(
          "Could not allocate native memory: requested " + bytes + " bytes of pageable host memory");
    }
    return address;
  }

  static void fill(long address, long count, byte value) {
    for (long done = 0; done < count; done += LONGEST_STEP) {
      HostAccess.fill(address + done, Math.min(LONGEST_STEP, count - done), value);
    }
  }

  /** The ranges may overlap. */
  static void copy(long source, long target, long count) {
    boolean backwards = target > source && target - source < count;
    for (long done = 0; done < count; done += LONGEST_STEP) {
      long step = Math.min(LONGEST_STEP, count - done);
      long offset = backwards ? count - done - step : done;
      HostAccess.copy(source + offset, target + offset, step);
    }
  }

  /** {@code index} and {@code count} are in elements, which are {@code width} bytes wide. */
  static void read(long address, Object array, int width, long index, long count) {
    long step = LONGEST_STEP / width;
    for (long done = 0; done < count; done += step) {
      HostAccess.read(address + done * width, array, width, (int) (index + done), (int) Math.min(step, count - done));
    }
  }

  static void write(long address, Object array, int width, long index, long count) {
    long step = LONGEST_STEP / width;
    for (long done = 0; done < count; done += step) {
      HostAccess.write(address + done * width, array, width, (int) (index + done), (int) Math.min(step, count - done));
    }
  }

  static native ByteBuffer wrap(long address, int length);

  static native long map(String path, boolean writable, long offset, long length);

  static native long addressOf(long mapping);

  static native void unmap(long mapping);
}
