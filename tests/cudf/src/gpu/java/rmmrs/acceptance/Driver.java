package rmmrs.acceptance;

import static rmmrs.acceptance.Checks.require;

import ai.rapids.cudf.HostMemoryBuffer;
import java.util.function.LongConsumer;

/** Calls functions of the driver that cuDF's Java API does not offer. */
final class Driver {
  static {
    System.loadLibrary("driver_calls");
  }

  private Driver() {}

  static void call(String function, long first, long second) {
    int code = invoke(function, first, second, 0);
    require(code == 0, function + " failed with " + code);
  }

  /** Returns what a call writes to the address that it is given. */
  static long resultOf(LongConsumer call) {
    try (HostMemoryBuffer place = HostMemoryBuffer.allocate(Long.BYTES, false)) {
      call.accept(place.getAddress());
      return place.getLong(0);
    }
  }

  private static native int invoke(String function, long first, long second, long third);
}
