package ai.rapids.cudf;

import java.lang.reflect.Field;
import sun.misc.Unsafe;

/**
 * Unchecked access to host memory before Java 22, which has its own version of this class. It calls {@link Unsafe}
 * directly, since a method handle allocates at its first use, and so could lose a free on a full heap.
 */
final class HostAccess {
  private static Throwable refusal;
  /** Null after a refusal. */
  private static final Unsafe UNSAFE = find();

  private HostAccess() {}

  /** Returns 0 if there is no room. */
  static long allocate(long bytes) {
    try {
      return unsafe().allocateMemory(bytes);
    } catch (OutOfMemoryError | IllegalArgumentException e) {
      return 0;
    }
  }

  static void free(long address) {
    unsafe().freeMemory(address);
  }

  static byte getByte(long address) {
    return unsafe().getByte(address);
  }

  static void putByte(long address, byte value) {
    unsafe().putByte(address, value);
  }

  static short getShort(long address) {
    return unsafe().getShort(address);
  }

  static void putShort(long address, short value) {
    unsafe().putShort(address, value);
  }

  static int getInt(long address) {
    return unsafe().getInt(address);
  }

  static void putInt(long address, int value) {
    unsafe().putInt(address, value);
  }

  static long getLong(long address) {
    return unsafe().getLong(address);
  }

  static void putLong(long address, long value) {
    unsafe().putLong(address, value);
  }

  static void fill(long address, long count, byte value) {
    unsafe().setMemory(address, count, value);
  }

  static void copy(long source, long target, long count) {
    unsafe().copyMemory(null, source, null, target, count);
  }

  static void read(long address, Object array, int width, int index, int count) {
    unsafe().copyMemory(null, address, array, offsetIn(array, width, index), (long) count * width);
  }

  static void write(long address, Object array, int width, int index, int count) {
    unsafe().copyMemory(array, offsetIn(array, width, index), null, address, (long) count * width);
  }

  private static long offsetIn(Object array, int width, long index) {
    return unsafe().arrayBaseOffset(array.getClass()) + index * width;
  }

  private static Unsafe find() {
    try {
      Field instance = Unsafe.class.getDeclaredField("theUnsafe");
      instance.setAccessible(true);
      // A JVM that denies access to memory says so only at a call.
      ((Unsafe) instance.get(null)).freeMemory(0);
      return (Unsafe) instance.get(null);
    } catch (ReflectiveOperationException | UnsupportedOperationException | LinkageError e) {
      refusal = e;
      return null;
    }
  }

  private static Unsafe unsafe() {
    if (UNSAFE == null) {
      throw new CudfException("Host buffers cannot use sun.misc.Unsafe in this JVM. Before Java 22 they need the "
          + "module jdk.unsupported. From Java 22 on they need the classes under META-INF/versions/22, so a jar that "
          + "repackages rmm-rs must keep those and have 'Multi-Release: true' in its manifest, and rmm-rs must be "
          + "built with a JDK of version 22 or later installed", refusal);
    }
    return UNSAFE;
  }
}
