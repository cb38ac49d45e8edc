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

  private static native void rebind(Class<Cuda> cuda);
}
