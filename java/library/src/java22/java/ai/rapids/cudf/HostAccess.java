package ai.rapids.cudf;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.invoke.MethodHandle;
import rmmrs.internal.Unchecked;

/**
 * Unchecked access to host memory from Java 22 on, without {@code sun.misc.Unsafe}. Each width has methods of its own,
 * since a shared one grows too large for the JIT to inline.
 */
@SuppressWarnings("restricted")
final class HostAccess {
  private static final MemorySegment ALL = allMemory();

  private HostAccess() {}

  /** An arena would fill its memory with zeros, and could not be closed cheaply from another thread. */
  private static final class Libc {
    static final long RTLD_DEFAULT = 0;
    static final MethodHandle MALLOC = link("malloc", FunctionDescriptor.of(JAVA_LONG, JAVA_LONG));
    static final MethodHandle FREE = link("free", FunctionDescriptor.ofVoid(JAVA_LONG));

    /** The linker's own lookup would pass over a preloaded allocator, such as jemalloc. */
    private static MethodHandle link(String name, FunctionDescriptor signature) {
      Linker linker = Linker.nativeLinker();
      MethodHandle dlsym = linker.downcallHandle(
          linker.defaultLookup().find("dlsym").get(), FunctionDescriptor.of(JAVA_LONG, JAVA_LONG, JAVA_LONG));
      try (Arena arena = Arena.ofConfined()) {
        long function = (long) dlsym.invokeExact(RTLD_DEFAULT, arena.allocateFrom(name).address());
        return linker.downcallHandle(MemorySegment.ofAddress(function), signature);
      } catch (Throwable e) {
        throw Unchecked.rethrow(e);
      }
    }
  }

  /** Returns 0 if there is no room. */
  static long allocate(long bytes) {
    try {
      return (long) Libc.MALLOC.invokeExact(bytes);
    } catch (Throwable e) {
      throw Unchecked.rethrow(e);
    }
  }

  static void free(long address) {
    try {
      Libc.FREE.invokeExact(address);
    } catch (Throwable e) {
      throw Unchecked.rethrow(e);
    }
  }

  static byte getByte(long address) {
    return at(address).get(JAVA_BYTE, 0);
  }

  static void putByte(long address, byte value) {
    at(address).set(JAVA_BYTE, 0, value);
  }

  static short getShort(long address) {
    return at(address).get(JAVA_SHORT_UNALIGNED, 0);
  }

  static void putShort(long address, short value) {
    at(address).set(JAVA_SHORT_UNALIGNED, 0, value);
  }

  static int getInt(long address) {
    return at(address).get(JAVA_INT_UNALIGNED, 0);
  }

  static void putInt(long address, int value) {
    at(address).set(JAVA_INT_UNALIGNED, 0, value);
  }

  static long getLong(long address) {
    return at(address).get(JAVA_LONG_UNALIGNED, 0);
  }

  static void putLong(long address, long value) {
    at(address).set(JAVA_LONG_UNALIGNED, 0, value);
  }

  static void fill(long address, long count, byte value) {
    ALL.asSlice(address, count).fill(value);
  }

  static void copy(long source, long target, long count) {
    MemorySegment.copy(ALL, source, ALL, target, count);
  }

  static void read(long address, Object array, int width, int index, int count) {
    MemorySegment.copy(ALL, layoutOf(array, width), address, array, index, count);
  }

  static void write(long address, Object array, int width, int index, int count) {
    MemorySegment.copy(array, index, ALL, layoutOf(array, width), address, count);
  }

  /** With a constant size and offset, the JIT removes the segment and its bounds check, which it cannot for ALL. */
  private static MemorySegment at(long address) {
    return MemorySegment.ofAddress(address).reinterpret(Long.BYTES);
  }

  private static ValueLayout layoutOf(Object array, int width) {
    switch (width) {
      case Byte.BYTES:
        return JAVA_BYTE;
      case Short.BYTES:
        return JAVA_SHORT_UNALIGNED;
      case Integer.BYTES:
        return array instanceof int[] ? JAVA_INT_UNALIGNED : JAVA_FLOAT_UNALIGNED;
      default:
        return array instanceof long[] ? JAVA_LONG_UNALIGNED : JAVA_DOUBLE_UNALIGNED;
    }
  }

  private static MemorySegment allMemory() {
    try {
      return MemorySegment.NULL.reinterpret(Long.MAX_VALUE);
    } catch (IllegalCallerException e) {
      throw new CudfException("Host buffers need native access. Add ALL-UNNAMED to --enable-native-access, or on the "
          + "module path ai.rapids.cudf", e);
    }
  }
}
