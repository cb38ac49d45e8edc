package rmmrs.bench;

/** The benchmark's own native library. */
final class Natives {
  static {
    System.loadLibrary("rmm_bench");
  }

  private Natives() {}

  static native long echo(long value);

  static native long mallocBytes();
}
