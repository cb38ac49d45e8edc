package rmmrs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.RmmAllocationMode;
import java.util.Map;
import org.apache.spark.SparkConf;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SettingsTest {
  @Test
  void theDefaultIsMostOfTheFreeMemoryAndNoHostMemory() {
    PluginSettings settings = new PluginSettings(new SparkConf(false));
    assertEquals(RmmAllocationMode.POOL, settings.mode);
    assertEquals(900, settings.poolSize.applyAsLong(1000));
    assertEquals(0, settings.pinnedSize);
    assertEquals(Map.of(), settings.properties);
  }

  @Test
  void valuesAreReadAsPeopleWriteThem() {
    PluginSettings settings = new PluginSettings(new SparkConf(false).set("spark.rmm.mode", "cuda_async ")
        .set("spark.rmm.pool.size", "1.5 GiB").set("spark.rmm.pinned.size", "2g").set("spark.rmm.pool.remap", "False")
        .set("spark.rmm.retry.waitLimit", "5min").set("spark.rmm.spill.diskLimit", "200g"));
    assertEquals(RmmAllocationMode.CUDA_ASYNC, settings.mode);
    assertEquals(3L << 29, settings.poolSize.applyAsLong(0));
    assertEquals(Map.of("ai.rapids.cudf.pool.remap", "false"), settings.properties);
    assertTrue(settings.toString().contains("spark.rmm.spill.hostLimit=2g"), settings.toString());
    assertTrue(settings.toString().contains("spark.rmm.spill.diskLimit=200g"), settings.toString());
  }

  @ParameterizedTest
  @CsvSource({
    "mode, fast, 'POOL, ARENA'", "pool.size, 0.9, not a size", "pool.size, 101%, at most 100%", "pool.size, x%, share",
    "pool.size, 90, 90%", "pinned.size, -1, not a size", "spill.hostLimit, lots, not a size",
    "retry.waitLimit, 60, unit", "retry.waitLimit, 0s, positive", "retry.waitLimit, soon, Time", "pool.remap, 2, true",
    "task.reclaimOnFailure, no, false", "host.capacity, '', not a size", "poolSize, 1g, spark.rmm.pool.size",
    "backend, gpu, 'cuda, host'", "callSites, true, 'off, sampled, all'", "dump.dir, hdfs:///dumps, local folder",
    "dump.limit, -1, whole number", "spill.diskLimit, -1, not a size",
  })
  void aWrongSettingIsNamedWithWhatIsValid(String name, String value, String hint) {
    SparkConf conf = new SparkConf(false).set("spark.rmm." + name, value);
    String message = assertThrows(IllegalArgumentException.class, () -> new PluginSettings(conf)).getMessage();
    assertTrue(message.startsWith("spark.rmm." + name + " is ") && message.contains(hint), message);
  }

  @ParameterizedTest
  @CsvSource({
    "1, auto, , 1", "1, machine, , 1", "5, auto, '4,5', 1", "0, auto, 3, 0", "1, auto, '0,1', 1", "0, auto, '1,2', 0",
    "2, auto, ' 1, 2 ', 1", "1, machine, '1,2', 0", "1, visible, '1,2', 1", "GPU-0A-01, auto, , 1",
    "MIG-0a01, auto, , 1", "MIG-x, visible, MIG-x, 0",
  })
  void anAddressIsAnIndexOrAUuid(String address, String numbering, String visible, int device) {
    assertEquals(device, toDevice(address, numbering, visible));
  }

  @ParameterizedTest
  @CsvSource({
    "2, auto, , none of the 2", "GPU-0a02, auto, , none of the 2", "first, auto, , none of the 2",
    "0, machine, '1,2', none of the 2", "1, auto, '1,2', spark.rmm.gpu.numbering", "0, auto, '1,0', device 1 if",
  })
  void anAddressOfNoDeviceOrOfTwoIsNamed(String address, String numbering, String visible, String hint) {
    String message =
        assertThrows(IllegalArgumentException.class, () -> toDevice(address, numbering, visible)).getMessage();
    assertTrue(message.contains("'" + address + "'") && message.contains(hint), message);
  }

  private static int toDevice(String address, String numbering, String visible) {
    return GpuAddress.toDevice(address, numbering, visible, 2, index -> new byte[] {10, (byte) index});
  }
}
