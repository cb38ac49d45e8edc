package rmmrs.cudf;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A local Spark on NVIDIA's cuDF, with a stand-in for spark-rapids. */
class PluginSettingsTest {
  private static final String OURS = "rmmrs.cudf.RapidsPoolPlugin";
  private static final String THEIRS = "com.nvidia.spark.SQLPlugin";
  private static final String LIMIT = "spark.rapids.memory.host.offHeapLimit.";
  private static final String OVERFLOW = "spark.rmm.pool.overflow";
  private static final String PINNED_SIZE = "spark.rapids.memory.pinnedPool.size";
  private static final long MIB = 1 << 20;
  private static final long GIB = 1 << 30;

  private final SparkConf conf = new SparkConf().setMaster("local[1]").setAppName("test")
      .set("spark.ui.enabled", "false").set("spark.driver.host", "127.0.0.1")
      .set("spark.plugins", OURS + " , " + THEIRS).set("spark.test.mode", "" + RmmAllocationMode.CUDA_ASYNC);

  @BeforeAll
  static void listen() {
    Log.listen();
  }

  @BeforeEach
  void forgetTheLog() {
    Log.clear();
  }

  @Test
  void theExecutorHasOurPoolAndShowsItInOneLineInMetricsAndInJmx() throws Exception {
    MBeanServer beans = ManagementFactory.getPlatformMBeanServer();
    ObjectName bean = new ObjectName("rmmrs:type=Memory");
    conf.set("spark.metrics.conf.*.sink.jmx.class", "org.apache.spark.metrics.sink.JmxSink");
    try (JavaSparkContext spark = new JavaSparkContext(conf); DeviceMemoryBuffer buffer = Rmm.alloc(4000)) {
      assertEquals(List.of(64L << 20),
          spark.parallelize(List.of(0)).map(unused -> CudfPool.getSnapshot().getMaximumBytes()).collect());
      assertEquals(buffer.getLength(), beans.getAttribute(bean, "poolAllocatedBytes"));
      assertEquals(4096L, beans.getAttribute(bean, "poolLiveBytes"));
      ObjectName metric = new ObjectName("metrics:name=*plugin." + OURS + ".poolSizeBytes,*");
      assertEquals(64L << 20, beans.getAttribute(beans.queryNames(metric, null).iterator().next(), "Value"));
    }
    assertEquals("cuDF 26.08.1 has an rmm-rs pool of 64 MiB in CUDA_ASYNC mode, which remaps. "
        + "It overflows to host memory", onlyLine());
    assertFalse(beans.isRegistered(bean));
  }

  @ParameterizedTest
  @CsvSource({
    "spark.rapids.shuffle.mode, ucx, 4, is contiguous because UCX shuffle is on",
    "spark.cudf.shuffle.mode, UCX, 1, is contiguous because UCX shuffle is on",
    "spark.rapids.shuffle.mode, ucx, 8, remaps. It overflows to host memory",
    "spark.rapids.memory.gpu.direct.storage.spill.enabled, true, 4, remaps. It overflows to host memory",
    "spark.rmm.pool.remap, 0, 8, is contiguous because spark.rmm.pool.remap is false. It overflows to host memory",
  })
  void someSettingsMakeThePoolContiguous(String name, String value, String mode, String outcome) {
    try (JavaSparkContext spark = new JavaSparkContext(conf.set(name, value).set("spark.test.mode", mode))) {
      assertTrue(spark.isLocal());
      assertEquals(outcome.startsWith("remaps"), CudfPool.getSnapshot().getChunkBytes() > 0);
    }
    assertTrue(onlyLine().endsWith("which " + outcome), Log.text());
  }

  @ParameterizedTest
  @CsvSource({", true", "' FALSE ', false", "1g, true", "70m, false"})
  void aFullPoolOverflowsUnlessToldOtherwise(String setting, boolean overflows) {
    try (JavaSparkContext spark = new JavaSparkContext(setting == null ? conf : conf.set(OVERFLOW, setting))) {
      assertTrue(spark.isLocal());
      if (overflows) {
        Rmm.alloc(80 * MIB).close();
        assertEquals(80 * MIB, Pinned.gauge("overflowPeakBytes"));
        assertTrue(Log.text().contains("without first retrying"), "these tests have no RmmSpark");
      } else {
        assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(80 * MIB));
      }
    }
  }

  @Test
  void overflowIsRefusedWhereUcxTakesItsBuffersFromThePool() {
    conf.set(OVERFLOW, "true").set("spark.rapids.shuffle.mode", "UCX").set("spark.cudf.memory.gpu.pool", "arena");
    String message = assertThrows(IllegalArgumentException.class, () -> new JavaSparkContext(conf)).getMessage();
    assertTrue(message.contains(OVERFLOW + " must be false while UCX shuffle is on"), message);
  }

  @Test
  void anExecutorThatKeepsNvidiasAllocatorSaysSoOnce() {
    conf.set("spark.test.mode", "" + RmmAllocationMode.CUDA_DEFAULT);
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      assertEquals(2, spark.parallelize(List.of(0, 1), 2).count());
      assertNull(CudfPool.getSnapshot());
    }
    assertTrue(onlyLine().startsWith("cuDF has NVIDIA's allocator"), Log.text());
  }

  @Test
  void withNoSizeThePinnedPoolGrowsBehindAFallbackAndLendsWhatIsIdle() throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(conf)) {
      assertFalse(spark.getConf().contains(PINNED_SIZE));
      assertFalse(Pinned.isServed(64 * MIB, true));
      Pinned.awaitServed(64 * MIB, true);
      long fallbacks = Pinned.gauge("pinnedFallbacks");
      Pinned.awaitServed(16 * MIB, false);
      // Far more than the pool, which may have grown ahead while it was full.
      assertFalse(Pinned.isServed(256 * MIB, false));
      assertEquals(fallbacks, Pinned.gauge("pinnedFallbacks"));
    }
    assertTrue(Log.text().contains("cuDF has an rmm-rs pinned pool"), Log.text());
  }

  @Test
  void aSizeIsACeiling() throws Exception {
    try (JavaSparkContext spark = new JavaSparkContext(conf.set(PINNED_SIZE, "48m"))) {
      assertTrue(spark.isLocal());
      assertFalse(Pinned.isServed(50 * MIB, true));
      Pinned.awaitServed(40 * MIB, true);
      assertFalse(Pinned.isServed(50 * MIB, true));
      assertFalse(Pinned.isServed(2 * MIB, false));
    }
  }

  @Test
  void underAnOffHeapLimitNothingIsAddedAndASizeIsThereInOnePiece() {
    new JavaSparkContext(conf.set(LIMIT + "enabled", "true")).close();
    assertFalse(Log.text().contains("overflows"), Log.text());
    assertTrue(Log.text().contains("pinned only up to " + PINNED_SIZE), Log.text());
    assertFalse(Log.text().contains("has an rmm-rs pinned pool"), Log.text());
    try (JavaSparkContext spark = new JavaSparkContext(conf.set(PINNED_SIZE, "256m"));
        HostMemoryBuffer small = PinnedMemoryPool.tryAllocate(1024)) {
      assertTrue(spark.isLocal());
      PinnedMemoryPool.tryAllocate(256 * MIB - small.getLength()).close();
    }
  }

  @ParameterizedTest
  @CsvSource({PINNED_SIZE + ", 0", "spark.rmm.pinned.enabled, false"})
  void thePinnedPoolCanBeTurnedOff(String name, String value) {
    try (JavaSparkContext spark = new JavaSparkContext(conf.set(name, value))) {
      assertTrue(spark.isLocal());
      assertFalse(PinnedMemoryPool.isInitialized());
    }
  }

  @ParameterizedTest
  @CsvSource(delimiter = '|', value = {
    "spark.executor.memoryOverhead=10g | 4096",
    "spark.executor.memoryOverhead=' 6144 ' | 2048",
    "spark.executor.memory=40G | 1024",
    "spark.executor.memory=12g,spark.executor.memoryOverheadFactor=0.5 | 2048",
    "spark.executor.memoryOverhead=9g,spark.rapids.memory.host.spillStorageSize=6g | 1024",
    "spark.executor.memoryOverhead=4g,spark.executor.pyspark.memory=2g,spark.memory.offHeap.size=9g | 1024",
    "spark.executor.memoryOverhead=12g," + LIMIT + "enabled=true," + LIMIT + "size=9g | 1024",
    "spark.executor.memoryOverhead=9g,spark.cudf.memory.host.spillStorageSize=4g,"
        + "spark.rapids.memory.host.spillStorageSize=6g | 2048",
    "spark.executor.memory=2g | 0",
  })
  void onYarnTheBudgetIsHalfOfWhatTheOverheadLeaves(String settings, long mebibytes) {
    Arrays.stream(settings.replace("'", "").split(",")).forEach(it -> conf.set(it.split("=")[0], it.split("=")[1]));
    HostPlan plan = new RapidsSettings(conf.setMaster("yarn")).host;
    assertEquals(mebibytes * MIB, Math.max(0, plan.containerBytes - plan.reservedBytes - plan.spillBytes - GIB) / 2);
  }

  @Test
  void withoutSparkRapidsTheDriverWarns() {
    new JavaSparkContext(conf.set("spark.plugins", OURS)).close();
    assertTrue(Log.text().contains("does not name " + THEIRS), Log.text());
  }

  @ParameterizedTest
  @CsvSource(delimiter = '|', value = {
    "spark.plugins | " + THEIRS + "," + OURS + " | Set spark.plugins=" + OURS + "," + THEIRS,
    "spark.plugins.defaultList | " + THEIRS + " | keep that order in spark.plugins.defaultList",
    "spark.rmm.pool.size | 8g | spark.rmm.pool.size is not a setting",
    "spark.rmm.pool.remap | off | spark.rmm.pool.remap is 'off'",
    "spark.rmm.pool.decay | 30 | spark.rmm.pool.decay is '30'",
    "spark.rmm.pool.overflow | on | spark.rmm.pool.overflow is 'on': it must be true, false or a size",
    "spark.rmm.enabled | off | spark.rmm.enabled is 'off'",
    "spark.rmm.canary | 10 | spark.rmm.canary is '10': it must be a share of the executors from 0 to 1",
    "spark.rmm.canary | -0.1 | spark.rmm.canary is '-0.1'",
    "spark.rmm.dump.dir | s3://dumps | spark.rmm.dump.dir is 's3://dumps'",
    "spark.rmm.pinned.enabled | no | spark.rmm.pinned.enabled is 'no'",
    "spark.rapids.memory.host.spillStorageSize | 1.5g | spark.rapids.memory.host.spillStorageSize is '1.5g'",
  })
  void aMistakeStopsTheDriver(String name, String value, String words) {
    String message =
        assertThrows(IllegalArgumentException.class, () -> new JavaSparkContext(conf.set(name, value))).getMessage();
    assertTrue(message.contains(words), message);
    assertFalse(Rmm.isInitialized());
  }

  /** Apart from the warnings that these tests earn, and the pinned pool's line. */
  private static String onlyLine() {
    List<String> lines = Log.lines().stream().filter(line -> !line.contains("rmm-rs pinned pool"))
        .filter(line -> !line.contains("without first retrying")).toList();
    assertEquals(1, lines.size(), Log.text());
    return lines.get(0);
  }
}
