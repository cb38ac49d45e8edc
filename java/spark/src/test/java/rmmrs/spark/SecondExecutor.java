package rmmrs.spark;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudaMemoryBuffer;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.util.ArrayList;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** A local executor that starts while 30 of the card's 40 GiB are taken. */
public final class SecondExecutor {
  private static final long GIB = 1L << 30;

  private SecondExecutor() {}

  public static void main(String[] arguments) {
    System.setProperty("ai.rapids.cudf.backend", "host");
    System.setProperty("ai.rapids.cudf.host.capacity", "40GiB");
    CudaMemoryBuffer predecessor = CudaMemoryBuffer.allocate(30 * GIB);
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      Scenarios.print("master", spark.master());
      Scenarios.print("free GiB beside the predecessor", freeGibWhenFull());
      predecessor.close();
      Scenarios.print("free GiB alone", freeGibWhenFull());
    }
  }

  private static long freeGibWhenFull() {
    List<DeviceMemoryBuffer> buffers = new ArrayList<>();
    try {
      while (true) {
        buffers.add(Rmm.alloc(GIB));
      }
    } catch (OutOfMemoryError full) {
      return Cuda.memGetInfo().free / GIB;
    } finally {
      buffers.forEach(DeviceMemoryBuffer::close);
    }
  }
}
