package rmmrs.cudf;

import ai.rapids.cudf.Cuda;

/** Lets {@code Rmm.initialize} of NVIDIA's jar succeed without a GPU. */
public final class NoGpu {
  private NoGpu() {}

  public static void prepare() {
    System.load(System.getProperty("rmmrs.test.noGpu"));
    Cuda.isPtdsEnabled();
    rebind(Cuda.class);
  }

  /** Lets spark-rapids' own plugin start too, with ordinary memory behind NVIDIA's pools. */
  static void prepareForRapids() {
    prepare();
    rebindForRapids(Cuda.class);
  }

  /** How many of NVIDIA's own pools have been made. */
  static native int nvidiasPools();

  private static native void rebind(Class<Cuda> cuda);

  private static native void rebindForRapids(Class<Cuda> cuda);
}
