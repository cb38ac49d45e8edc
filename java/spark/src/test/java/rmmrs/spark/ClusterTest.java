package rmmrs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import rmmrs.examples.HistogramJob;

/** Real Spark, in processes of its own. */
class ClusterTest {
  @TempDir
  Path folder;

  @ParameterizedTest
  @CsvSource({"spark3, 3.5.", "spark4, 4."})
  void aJobOfFourTimesThePoolSurvivesFailedTasksAndALostExecutor(String line, String version) throws Exception {
    Path gpus = Files.writeString(folder.resolve("gpus.json"),
        "[{\"id\": {\"componentName\": \"spark.worker\", \"resourceName\": \"gpu\"}, \"addresses\": [\"1\"]}]");
    SparkSubmit.Outcome outcome = new SparkSubmit(folder, line, "local-cluster[2,2,1024]")
        .conf("spark.rmm.pool.size", Scenarios.POOL).conf("spark.rmm.pinned.size", "4m")
        .conf("spark.rmm.spill.hostLimit", "8m").conf("spark.rmm.retry.waitLimit", "1h")
        .conf("spark.rmm.perThreadDefaultStream", line.equals("spark4"))
        .conf("spark.worker.resource.gpu.amount", 1).conf("spark.worker.resourcesFile", gpus)
        .conf("spark.executor.resource.gpu.amount", 1).conf("spark.task.resource.gpu.amount", 0.5)
        .conf("spark.executor.extraJavaOptions", SparkSubmit.JVM_OPTIONS + " -Dai.rapids.cudf.host.devices=2")
        .conf("spark.metrics.conf.executor.sink.jmx.class", "org.apache.spark.metrics.sink.JmxSink")
        .run(Scenarios.class);
    assertEquals(0, outcome.exitCode(), outcome.out() + outcome.log());
    Map<String, String> found = outcome.out().lines().map(row -> row.split("=", 2)).filter(row -> row.length == 2)
        .collect(Collectors.toMap(row -> row[0], row -> row[1]));

    assertTrue(found.get("spark").startsWith(version), found.get("spark"));
    assertTrue(found.get("heap").matches("\\{(\\d=[1-9]\\d+(, )?){10}}"), found.get("heap"));
    for (String run : List.of("device", "with failures", "with a lost executor")) {
      assertEquals(found.get("heap"), found.get(run), run);
    }
    for (String claim : List.of("every task spilled", "every task split", "peaks within the pool")) {
      assertEquals("true", found.get(claim), claim);
    }
    String idle = " on device 1, pinned 4194304, pool 7340032, allocated 0, spilled now 0, used the disk true, "
        + "spill folders 1";
    assertEquals(List.of("executor 0" + idle, "executor 1" + idle).toString(), found.get("executors"));
    assertEquals("8", found.get("leaked buffers"));
    assertEquals("2", found.get("killed tasks that had waited"));
    assertEquals(found.get("executors"), found.get("executors after failures"));
    assertTrue(found.get("executors after the loss").contains("executor 2 on device 1"), found.toString());
    assertEquals("false", found.get("driver loaded the library"));
    assertTrue(outcome.log().contains("does not fit in device memory"), "the failed task's error reaches the driver");
  }

  @Test
  void theExampleRunsInLocalModeAndLeavesNoFiles() throws Exception {
    SparkSubmit.Outcome outcome = new SparkSubmit(folder, "spark4", "local[2]").conf("spark.rmm.host.capacity", "32m")
        .conf("spark.rmm.pool.size", "50%").run(HistogramJob.class, "2", "32MiB");
    assertEquals(0, outcome.exitCode(), outcome.log());
    assertTrue(outcome.out().contains("the same with and without device buffers"), outcome.out());
    assertTrue(outcome.log().contains("A pool of 16.00 MiB on host device 0"), outcome.log());
    assertTrue(outcome.log().matches("(?s).*task 1.0 in stage 0.0 \\(TID 1\\): peak .* spills of .*"), outcome.log());
    try (Stream<Path> left = Files.walk(folder)) {
      assertEquals(List.of(), left.filter(path -> path.toString().contains("rmm-spill")).toList());
    }
  }

  @ParameterizedTest
  @CsvSource({
    "'local-cluster[2,1,1024]', spark.rmm.pool.sise, 1g, spark.rmm.pool.sise is not a setting",
    "local, spark.rmm.pool.size, 17g, spark.rmm.pool.size is too large for device 0",
  })
  void aWrongSettingStopsTheStart(String master, String name, String value, String message) throws Exception {
    SparkSubmit.Outcome outcome = new SparkSubmit(folder, "spark3", master).conf(name, value).run(HistogramJob.class);
    assertNotEquals(0, outcome.exitCode());
    assertTrue(outcome.log().contains("IllegalArgumentException: " + message), outcome.log());
  }
}
