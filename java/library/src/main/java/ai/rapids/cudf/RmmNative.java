package ai.rapids.cudf;

import java.util.Objects;

/**
 * Lets native libraries in this JVM allocate from {@link Rmm}'s current resource, through the C API of
 * {@code rmm_rs.h}. Their blocks are counted and logged, block {@link Rmm#shutdown()}, and run the event handler.
 */
public final class RmmNative {
  private RmmNative() {}

  /**
   * Loads the jar's native library. A library that is loaded afterwards and links against {@code librmm_rs.so} gets
   * this copy. Initializing {@link Rmm} does the same.
   *
   * @throws CudfException if the library cannot be loaded, or there is no device
   */
  public static void load() {
    NativeLibrary.startForAllocator();
  }

  /**
   * Returns the address of a C function, such as {@code rmm_rs_allocate}. It is valid until the process ends.
   *
   * @throws IllegalArgumentException if there is no such function
   */
  public static long getFunctionAddress(String name) {
    load();
    long address = Objects.requireNonNull(name, "name").startsWith("rmm_rs_") ? findFunction(name) : 0;
    if (address == 0) {
      throw new IllegalArgumentException("'" + name + "' is no function of rmm_rs.h, as rmm_rs_free_on_stream is");
    }
    return address;
  }

  private static native long findFunction(String name);
}
