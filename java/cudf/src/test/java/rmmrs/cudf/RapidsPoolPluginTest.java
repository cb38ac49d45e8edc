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
import java.io.StringWriter;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import java.util.List;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.logging.log4j.Level;
import org.apache.logging.log4j.LogManager;
import org.apache.logging.log4j.core.Appender;
import org.apache.logging.log4j.core.Logger;
import org.apache.logging.log4j.core.appender.WriterAppender;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** A local Spark on NVIDIA's cuDF, with a stand-in for spark-rapids. */
class RapidsPoolPluginTest {
  private static final String OURS = "rmmrs.cudf.RapidsPoolPlugin";
  private static final String THEIRS = "com.nvidia.spark.SQLPlugin";
  private static final String LIMIT = "spark.rapids.memory.host.offHeapLimit.";
  private static final String OVERFLOW = "spark.rmm.pool.overflow";
  private static final String PINNED_SIZE = "spark.rapids.memory.pinnedPool.size";
  private static final long MIB = 1 << 20;
  private static final long GIB = 1 << 30;
  private static final StringWriter LOG = new StringWriter();

  private final SparkConf conf = new SparkConf().setMaster("local[1]").setAppName("test")
      .set("spark.ui.enabled", "false").set("spark.driver.host", "127.0.0.1")
      .set("spark.plugins", OURS + " , " + THEIRS).set("spark.test.mode", "" + RmmAllocationMode.CUDA_ASYNC);

  @BeforeAll
  static void listen() {
    // Spark replaces a default configuration when it first logs.
    Configurator.setRootLevel(Level.WARN);
    Configurator.setLevel("rmmrs", Level.INFO);
    Appender appender = WriterAppender.newBuilder().setName("test").setTarget(LOG).build();
    appender.start();
    ((Logger) LogManager.getLogger("rmmrs")).addAppender(appender);
  }

  @BeforeEach
  void forgetTheLog() {
    LOG.getBuffer().setLength(0);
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
    "spark.rapids.shuffle.mode, ucx, UCX shuffle is on",
    "spark.rapids.memory.gpu.direct.storage.spill.enabled, TRUE, GPUDirect Storage is on",
    "spark.rmm.pool.remap, 0, spark.rmm.pool.remap is false",
  })
  void someSettingsMakeThePoolContiguous(String name, String value, String reason) {
    try (JavaSparkContext spark = new JavaSparkContext(conf.set(name, value))) {
      assertTrue(spark.isLocal());
      assertEquals(0, CudfPool.getSnapshot().getChunkBytes());
    }
    String overflow = name.startsWith("spark.rmm") ? ". It overflows to host memory" : "";
    assertTrue(onlyLine().endsWith("which is contiguous because " + reason + overflow), LOG.toString());
  }

  @ParameterizedTest
  @CsvSource({", true", "' FALSE ', false", "1g, true", "70m, false"})
  void aFullPoolOverflowsUnlessToldOtherwise(String setting, boolean overflows) {
    try (JavaSparkContext spark = new JavaSparkContext(setting == null ? conf : conf.set(OVERFLOW, setting))) {
      assertTrue(spark.isLocal());
      if (overflows) {
        Rmm.alloc(80 * MIB).close();
        assertEquals(80 * MIB, Pinned.gauge("overflowPeakBytes"));
        assertTrue(LOG.toString().contains("without first retrying"), "these tests have no RmmSpark");
      } else {
        assertThrows(OutOfMemoryError.class, () -> Rmm.alloc(80 * MIB));
      }
    }
  }

  @Test
  void overflowIsRefusedBesideUcx() {
    conf.set(OVERFLOW, "true").set("spark.rapids.shuffle.mode", "UCX");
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
    assertTrue(onlyLine().startsWith("cuDF has NVIDIA's allocator"), LOG.toString());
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
    assertTrue(LOG.toString().contains("cuDF has an rmm-rs pinned pool"), LOG.toString());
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
    assertFalse(LOG.toString().contains("overflows"), LOG.toString());
    assertTrue(LOG.toString().contains("pinned only up to " + PINNED_SIZE), LOG.toString());
    assertFalse(LOG.toString().contains("has an rmm-rs pinned pool"), LOG.toString());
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
    "spark.executor.memory=2g | 0",
  })
  void onYarnTheBudgetIsHalfOfWhatTheOverheadLeaves(String settings, long mebibytes) {
    Arrays.stream(settings.replace("'", "").split(",")).forEach(it -> conf.set(it.split("=")[0], it.split("=")[1]));
    HostPlan plan = new RapidsSettings(conf.setMaster("yarn")).host.plan;
    assertEquals(mebibytes * MIB, Math.max(0, plan.containerBytes - plan.reservedBytes - plan.spillBytes - GIB) / 2);
  }

  @Test
  void withoutSparkRapidsTheDriverWarns() {
    new JavaSparkContext(conf.set("spark.plugins", OURS)).close();
    assertTrue(LOG.toString().contains("does not name " + THEIRS), LOG.toString());
  }

  @ParameterizedTest
  @CsvSource(delimiter = '|', value = {
    "spark.plugins | " + THEIRS + "," + OURS + " | Set spark.plugins=" + OURS + "," + THEIRS,
    "spark.plugins.defaultList | " + THEIRS + " | keep that order in spark.plugins.defaultList",
    "spark.rmm.pool.size | 8g | spark.rmm.pool.size is not a setting",
    "spark.rmm.pool.remap | off | spark.rmm.pool.remap is 'off'",
    "spark.rmm.pool.decay | 30 | spark.rmm.pool.decay is '30'",
    "spark.rmm.pool.overflow | on | spark.rmm.pool.overflow is 'on': it must be true, false or a size",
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
    List<String> lines = LOG.toString().lines()
        .filter(line -> !line.startsWith("RMM_RS_BACKEND is host") && !line.contains("rmm-rs pinned pool"))
        .filter(line -> !line.contains("without first retrying")).toList();
    assertEquals(1, lines.size(), LOG.toString());
    return lines.get(0);
  }
}
