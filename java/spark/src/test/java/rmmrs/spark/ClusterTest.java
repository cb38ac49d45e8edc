package rmmrs.spark;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.RmmByteSize;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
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
    Map<String, String> found = outcome.findings();

    assertTrue(found.get("spark").startsWith(version), found.get("spark"));
    assertTrue(found.get("heap").matches("\\{(\\d=[1-9]\\d+(, )?){10}}"), found.get("heap"));
    for (String run : List.of("device", "with failures", "with a lost executor")) {
      assertEquals(found.get("heap"), found.get(run), run);
    }
    for (String claim : List.of("every task spilled", "every task split", "peaks within the pool")) {
      assertEquals("true", found.get(claim), claim);
    }
    String idle = " on device 1, pinned 4194304, pool 7340032, allocated 0, spilled now 0, used the disk true";
    assertEquals(List.of("executor 0" + idle, "executor 1" + idle).toString(), found.get("executors"));
    assertEquals("8", found.get("leaked buffers"));
    assertEquals("2", found.get("killed tasks that had waited"));
    assertEquals(found.get("executors"), found.get("executors after failures"));
    assertTrue(found.get("executors after the loss").contains("executor 2 on device 1"), found.toString());
    assertEquals("false", found.get("driver loaded the library"));
    assertTrue(outcome.log().contains("does not fit in device memory"), "the failed task's error reaches the driver");
  }

  @ParameterizedTest
  @ValueSource(strings = {"spark3", "spark4"})
  void spillsAreReportedAndEncryptedAndAFatalErrorCostsOneExecutor(String line) throws Exception {
    String guide = Files.readString(Path.of(System.getProperty("rmmrs.test.guide")));
    Path rules = Files.writeString(folder.resolve("rmm.yaml"), guide.split("```yaml\n")[1].split("```")[0]);
    int port;
    try (ServerSocket free = new ServerSocket(0, 1, InetAddress.getByName("127.0.0.1"))) {
      port = free.getLocalPort();
    }
    SparkSubmit.Outcome outcome = new SparkSubmit(folder, line, "local-cluster[1,2,1024]")
        .conf("spark.rmm.backend", "cuda").conf("spark.rmm.pool.size", Scenarios.POOL)
        .conf("spark.rmm.spill.hostLimit", "4m").conf("spark.rmm.retry.waitLimit", "1h")
        .conf("spark.executorEnv.LD_LIBRARY_PATH", System.getProperty("rmmrs.test.stand-in"))
        .conf("spark.executorEnv.STAND_IN_CONTROL", Files.write(folder.resolve("control"), new byte[4096]))
        .conf("spark.io.encryption.enabled", true).logEventsTo(folder.resolve("events"))
        .conf("spark.metrics.conf.executor.sink.jmx.class", "org.apache.spark.metrics.sink.JmxSink")
        .conf("spark.executor.extraJavaOptions", SparkSubmit.JVM_OPTIONS + " -javaagent:"
            + System.getProperty("rmmrs.test.prometheus") + "=127.0.0.1:" + port + ":" + rules)
        .run(Operations.class, Integer.toString(port));
    Map<String, String> found = outcome.findings();

    assertEquals(found.get("heap"), found.get("pipe"));
    assertEquals(List.of("1000", "100, holding 7"),
        List.of(found.get("leaked bytes"), found.get("allocated after a prefetcher's leak")));
    assertEquals("5000000 bytes, with the marker false, intact true", found.get("spill file"));
    assertTrue(found.get("prometheus").matches("\\[rmm_poolSizeBytes\\{app=\"app-.*\",executor=\"0\"} 7340032.0]"),
        found.get("prometheus"));
    assertEquals("attempt 1 on executor 1: " + found.get("heap").substring(1, found.get("heap").indexOf(']') + 1),
        found.get("after a fatal error"));
    assertTrue(outcome.log().matches("(?s).*Executor 0 exits, because a fatal CUDA error .*\\(700\\).*"),
        outcome.log());

    EventLog events = EventLog.in(folder.resolve("events"));
    events.tasks().forEach((task, figures) ->
        assertEquals(found.getOrDefault("report of " + task, EventLog.NOTHING.toString()), figures.toString()));
    List<Long> first = events.tasks().get(2L);
    List<Long> second = events.tasks().get(3L);
    assertTrue(first.get(0) > Scenarios.POOL && first.get(1) > 0 && second.get(0) > Scenarios.POOL, events.toString());
    assertEquals(List.of(first.get(0) + second.get(0), first.get(1) + second.get(1),
        Math.max(first.get(2), second.get(2)), first.get(3) + second.get(3), first.get(4) + second.get(4),
        first.get(5) + second.get(5)), events.stages().get(1L));
    assertEquals(List.of(0L, 0L, 1000L, 0L, 0L, 0L), events.stages().get(2L), "a stage has only its own figures");
  }

  @Test
  void theDriversFailureNamesTheCacheThatHoldsThePool() throws Exception {
    Map<String, String> found = new SparkSubmit(folder, "spark4", "local-cluster[1,2,1024]")
        .conf("spark.rmm.pool.size", "64m").conf("spark.task.maxFailures", 1)
        .conf("spark.rmm.dump.dir", folder.resolve("dumps").toUri())
        .conf("spark.executor.extraJavaOptions", SparkSubmit.JVM_OPTIONS).run(BroadcastCache.class).findings();
    String failure = found.get("failure");
    assertTrue(failure.contains("DeviceMemoryExhaustedException"), failure);
    assertTrue(failure.contains("in stage 0.0 (TID 0), which has ended"), failure);
    assertEquals(BroadcastCache.BYTES, RmmByteSize.parse(failure.replaceAll(
        ".* ~?(\\S+ MiB) in \\d+ buffers: rmmrs.spark.BroadcastCache.upload\\(.*", "$1")), 0.2 * BroadcastCache.BYTES);
    assertEquals("true", found.get("the bean's dump has the cache"));
    Path dumps = Path.of(failure.replaceAll(".*Dumps: (\\S+).*", "$1"));
    assertEquals(folder.resolve("dumps"), dumps.getParent());
    assertTrue(Files.readString(dumps.resolve("peak.collapsed")).contains("BroadcastCache.upload("));
  }

  @Test
  void aJavaFunctionSpillsInFrontOfPythonAndTheWorkersHaveTheirOwnLimit() throws Exception {
    Map<String, String> found = new SparkSubmit(folder, "pyspark", "local-cluster[1,2,1024]")
        .conf("spark.rmm.pool.size", Scenarios.POOL).conf("spark.rmm.retry.waitLimit", "1h")
        .conf("spark.pyspark.python", System.getProperty("rmmrs.test.python"))
        .conf("spark.executorEnv.RMM_RS_BACKEND", "host").conf("spark.executorEnv.RMM_RS_MAXIMUM_POOL_SIZE", "3MiB")
        .conf("spark.executor.extraJavaOptions", SparkSubmit.JVM_OPTIONS).logEventsTo(folder.resolve("events"))
        .run(List.of(Path.of("src/test/python/python_jobs.py").toAbsolutePath().toString())).findings();
    assertTrue(found.get("heap").matches("\\[(-?\\d+(, )?){4}]"), found.get("heap"));
    for (String job : List.of("udf", "map", "pipe")) {
      assertEquals(found.get("heap"), found.get(job), job);
    }
    assertEquals(Long.toString(3 << 20), found.get("worker limit"));
    EventLog events = EventLog.in(folder.resolve("events"));
    for (long stage = 1; stage <= 3; stage++) {
      assertTrue(events.stages().get(stage).get(0) > 2 * Scenarios.POOL, events.toString());
    }
  }

  @Test
  void anExecutorOnABusyCardLeavesItsShareFreeThenAndLater() throws Exception {
    Map<String, String> found = new SparkSubmit(folder, "spark4", "local").run(SecondExecutor.class).findings();
    assertEquals(Map.of("master", "local", "free GiB beside the predecessor", "1", "free GiB alone", "4"), found);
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
