package rmmrs.spark;

import static rmmrs.spark.Scenarios.print;

import ai.rapids.cudf.DeviceBuffer;
import ai.rapids.cudf.Rmm;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import javax.management.ObjectName;
import org.apache.spark.SparkException;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import rmmrs.spill.MemoryTask;

/** A Spark application whose first job caches a broadcast on the device, so that its second has no room. */
public final class BroadcastCache {
  static final long BYTES = 48 << 20;
  private static final List<DeviceBuffer> CACHE = new ArrayList<>();

  private BroadcastCache() {}

  public static void main(String[] arguments) {
    try (JavaSparkContext spark = new JavaSparkContext()) {
      Broadcast<byte[]> table = spark.broadcast(new byte[64 << 10]);
      JavaRDD<Integer> one = spark.parallelize(List.of(0), 1);
      one.foreach(unused -> {
        for (int row = 0; row < 200_000; row++) {
          Rmm.alloc(256).close();
        }
        upload(table.value());
      });
      try {
        one.foreach(unused -> MemoryTask.current().retry(() -> Rmm.alloc(32 << 20)).close());
      } catch (Exception e) {
        print("failure", ((SparkException) e).getMessage().replace('\n', ' '));
      }
      print("the bean's dump has the cache", one.map(unused -> ManagementFactory.getPlatformMBeanServer()
          .invoke(new ObjectName("rmmrs:type=Memory"), "dumpLive", null, null).toString()
          .contains(".upload(")).first());
      one.foreach(unused -> CACHE.forEach(DeviceBuffer::close));
    }
  }

  private static void upload(byte[] part) {
    while ((long) CACHE.size() * part.length < BYTES) {
      CACHE.add(DeviceBuffer.toDevice(part));
    }
  }
}
