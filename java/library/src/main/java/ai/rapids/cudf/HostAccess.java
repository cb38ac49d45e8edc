package ai.rapids.cudf;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Field;
import rmmrs.internal.Unchecked;

/**
 * Unchecked access to host memory before Java 22, which has its own version of this class. It goes through
 * {@code sun.misc.Unsafe}; constant method handles reach that at no cost and without compiling against it.
 */
final class HostAccess {
  private static final MethodHandle ALLOCATE = find("allocateMemory", long.class, long.class);
  private static final MethodHandle FREE = find("freeMemory", void.class, long.class);
  private static final MethodHandle ARRAY_BASE = find("arrayBaseOffset", int.class, Class.class);
  private static final MethodHandle FILL = find("setMemory", void.class, long.class, long.class, byte.class);
  private static final MethodHandle COPY =
      find("copyMemory", void.class, Object.class, long.class, Object.class, long.class, long.class);
  private static final MethodHandle GET_BYTE = find("getByte", byte.class, long.class);
  private static final MethodHandle GET_SHORT = find("getShort", short.class, long.class);
  private static final MethodHandle GET_INT = find("getInt", int.class, long.class);
  private static final MethodHandle GET_LONG = find("getLong", long.class, long.class);
  private static final MethodHandle PUT_BYTE = find("putByte", void.class, long.class, byte.class);
  private static final MethodHandle PUT_SHORT = find("putShort", void.class, long.class, short.class);
  private static final MethodHandle PUT_INT = find("putInt", void.class, long.class, int.class);
  private static final MethodHandle PUT_LONG = find("putLong", void.class, long.class, long.class);

  private HostAccess() {}

  /** Returns 0 if there is no room. */
  static long allocate(long bytes) {
    try {
      return (long) ALLOCATE.invokeExact(bytes);
    } catch (OutOfMemoryError | IllegalArgumentException e) {
      return 0;
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void free(long address) {
    try {
      FREE.invokeExact(address);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static byte getByte(long address) {
    try {
      return (byte) GET_BYTE.invokeExact(address);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void putByte(long address, byte value) {
    try {
      PUT_BYTE.invokeExact(address, value);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static short getShort(long address) {
    try {
      return (short) GET_SHORT.invokeExact(address);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void putShort(long address, short value) {
    try {
      PUT_SHORT.invokeExact(address, value);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static int getInt(long address) {
    try {
      return (int) GET_INT.invokeExact(address);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void putInt(long address, int value) {
    try {
      PUT_INT.invokeExact(address, value);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static long getLong(long address) {
    try {
      return (long) GET_LONG.invokeExact(address);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void putLong(long address, long value) {
    try {
      PUT_LONG.invokeExact(address, value);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void fill(long address, long count, byte value) {
    try {
      FILL.invokeExact(address, count, value);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void copy(long source, long target, long count) {
    copy(null, source, null, target, count);
  }

  /** Each side is an array and an offset in it, or null and an address. */
  private static void copy(Object sourceArray, long source, Object targetArray, long target, long count) {
    try {
      COPY.invokeExact(sourceArray, source, targetArray, target, count);
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  static void read(long address, Object array, int width, int index, int count) {
    copy(null, address, array, offsetIn(array, width, index), (long) count * width);
  }

  static void write(long address, Object array, int width, int index, int count) {
    copy(array, offsetIn(array, width, index), null, address, (long) count * width);
  }

  private static long offsetIn(Object array, int width, long index) {
    try {
      return (int) ARRAY_BASE.invokeExact(array.getClass()) + index * width;
    } catch (Throwable e) {
      throw unchecked(e);
    }
  }

  private static MethodHandle find(String name, Class<?> returned, Class<?>... parameters) {
    try {
      Class<?> unsafe = Class.forName("sun.misc.Unsafe");
      Field instance = unsafe.getDeclaredField("theUnsafe");
      instance.setAccessible(true);
      MethodType type = MethodType.methodType(returned, parameters);
      return MethodHandles.lookup().findVirtual(unsafe, name, type).bindTo(instance.get(null));
    } catch (ReflectiveOperationException e) {
      throw withoutUnsafe(e);
    }
  }

  private static RuntimeException unchecked(Throwable thrown) {
    return thrown instanceof UnsupportedOperationException ? withoutUnsafe(thrown) : Unchecked.rethrow(thrown);
  }

  private static CudfException withoutUnsafe(Throwable cause) {
    return new CudfException("Host buffers cannot use sun.misc.Unsafe in this JVM. Before Java 22 they need the module "
        + "jdk.unsupported. From Java 22 on they need the classes under META-INF/versions/22, so a jar that "
        + "repackages rmm-rs must keep those and have 'Multi-Release: true' in its manifest, and rmm-rs must be "
        + "built with a JDK of version 22 or later installed", cause);
  }
}
