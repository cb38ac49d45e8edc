package rmmrs.examples;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.NvtxColor;
import ai.rapids.cudf.NvtxRange;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import org.bytedeco.cuda.cudart.CUfunc_st;
import org.bytedeco.cuda.cudart.CUmod_st;
import org.bytedeco.cuda.cudart.CUstream_st;
import org.bytedeco.cuda.global.cudart;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.IntPointer;
import org.bytedeco.javacpp.LongPointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerPointer;

/** Launches a kernel on a {@link DeviceMemoryBuffer} through bytedeco's CUDA binding, on that binding's stream. */
public final class KernelExample {
  private static final int COUNT = 1_000_000;
  private static final int THREADS = 256;

  /** {@code values[i] = 3 * values[i] + 1}, which the driver compiles. */
  private static final String PTX = String.join("\n",
      ".version 7.0",
      ".target sm_75",
      ".address_size 64",
      ".visible .entry step(.param .u64 values, .param .u32 count) {",
      "  .reg .pred past;",
      "  .reg .u32 block, width, index, limit, value;",
      "  .reg .u64 place;",
      "  mov.u32 block, %ctaid.x;",
      "  mov.u32 width, %ntid.x;",
      "  mov.u32 index, %tid.x;",
      "  mad.lo.u32 index, block, width, index;",
      "  ld.param.u32 limit, [count];",
      "  setp.ge.u32 past, index, limit;",
      "  @past ret;",
      "  ld.param.u64 place, [values];",
      "  mad.wide.u32 place, index, 4, place;",
      "  ld.u32 value, [place];",
      "  mad.lo.u32 value, value, 3, 1;",
      "  st.u32 [place], value;",
      "  ret;",
      "}");

  private KernelExample() {}

  /** Fails unless every value is right. */
  public static void main(String[] arguments) {
    // This also makes the device's primary context current, which the binding then uses.
    Rmm.initialize(RmmAllocationMode.POOL, null, 64L << 20);
    CUmod_st module = new CUmod_st();
    CUfunc_st kernel = new CUfunc_st();
    CUstream_st theirStream = new CUstream_st();
    check(cudart.cuModuleLoadData(module, new BytePointer(PTX)));
    check(cudart.cuModuleGetFunction(kernel, module, "step"));
    check(cudart.cuStreamCreate(theirStream, cudart.CU_STREAM_NON_BLOCKING));

    Cuda.Stream stream = Cuda.Stream.wrap(theirStream.address());
    try (HostMemoryBuffer host = HostMemoryBuffer.allocate(4L * COUNT);
        DeviceMemoryBuffer values = Rmm.alloc(4L * COUNT, stream)) {
      for (int i = 0; i < COUNT; i++) {
        host.setInt(4L * i, i);
      }
      values.copyFromHostBufferAsync(host, stream);
      NvtxRange.pushRange("compute", NvtxColor.GREEN);
      launch(kernel, values, theirStream);
      NvtxRange.popRange();
      host.copyFromDeviceBuffer(values, stream);
      for (int i = 0; i < COUNT; i++) {
        if (host.getInt(4L * i) != 3 * i + 1) {
          throw new IllegalStateException("Value " + i + " is " + host.getInt(4L * i));
        }
      }
    }
    check(cudart.cuStreamDestroy(theirStream));
    check(cudart.cuModuleUnload(module));
    Rmm.shutdown();
    System.out.println("The kernel computed " + COUNT + " right values");
  }

  private static void launch(CUfunc_st kernel, DeviceMemoryBuffer values, CUstream_st stream) {
    try (LongPointer address = new LongPointer(1).put(values.getAddress());
        IntPointer count = new IntPointer(1).put(COUNT);
        PointerPointer<Pointer> parameters = new PointerPointer<>(address, count)) {
      int blocks = (COUNT + THREADS - 1) / THREADS;
      check(cudart.cuLaunchKernel(kernel, blocks, 1, 1, THREADS, 1, 1, 0, stream, parameters, null));
    }
  }

  private static void check(int result) {
    if (result != cudart.CUDA_SUCCESS) {
      throw new IllegalStateException("The driver returned error " + result);
    }
  }
}
