package rmmrs.spark;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Queue;
import java.util.TreeMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import javax.management.MBeanServer;
import javax.management.ObjectName;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaFutureAction;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.api.java.function.VoidFunction;
import rmmrs.examples.HistogramJob;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;
import rmmrs.spill.TaskReport;
import scala.Tuple2;

/** A Spark application that prints {@code name=value} findings for {@link ClusterTest}. */
public final class Scenarios {
  static final long POOL = 7 << 20;
  private static final long PARTITION = 4 * POOL;
  private static final int SLOTS = 4;
  private static final Queue<TaskReport> REPORTS = new ConcurrentLinkedQueue<>();

  private static JavaSparkContext spark;

  private Scenarios() {}

  public static void main(String[] arguments) throws Exception {
    RmmPlugin.addTaskListener(REPORTS::add);
    try (JavaSparkContext context = new JavaSparkContext()) {
      spark = context;
      print("spark", spark.version());
      await(() -> spark.sc().statusTracker().getExecutorInfos().length == 3);
      print("heap", total(tasks().map(seed -> HistogramJob.countOnHeap(seed, PARTITION))));
      print("device", countAfter(seed -> { }));
      await(() -> REPORTS.size() == SLOTS);
      print("every task spilled", REPORTS.stream().allMatch(report -> report.getSpilledBytes() > POOL));
      print("every task split", REPORTS.stream().allMatch(report -> report.getSplits() > 0));
      print("peaks within the pool", REPORTS.stream().allMatch(report -> report.getPeakBytes() <= POOL));
      print("executors", inspectExecutors());

      print("with failures", countAfter(Scenarios::failOnce));
      await(() -> REPORTS.size() == 3 * SLOTS);
      print("leaked buffers", REPORTS.stream().mapToLong(TaskReport::getLeakedBuffers).sum());
      killWaitingTasks();
      print("executors after failures", inspectExecutors());

      print("with a lost executor", countAfter(Scenarios::dieOnce));
      await(() -> spark.sc().statusTracker().getExecutorInfos().length == 3);
      print("executors after the loss", inspectExecutors());
      print("driver loaded the library", Files.readString(Path.of("/proc/self/maps")).contains("librmm_rs"));
    }
  }

  private static JavaRDD<Integer> tasks() {
    return spark.parallelize(IntStream.range(0, SLOTS).boxed().toList(), SLOTS);
  }

  private static String countAfter(VoidFunction<Integer> prelude) {
    return total(tasks().map(seed -> {
      prelude.call(seed);
      return HistogramJob.countOnDevice(seed, PARTITION);
    }));
  }

  /** Through a shuffle, so that a lost executor takes finished work with it. */
  private static String total(JavaRDD<long[]> histograms) {
    return new TreeMap<>(histograms
        .flatMapToPair(counts -> IntStream.range(0, counts.length).mapToObj(i -> new Tuple2<>(i, counts[i])).iterator())
        .reduceByKey(Long::sum, 2).collectAsMap()).toString();
  }

  /** Leaks a plain and a spillable buffer, and then meets an ordinary failure or work that cannot fit. */
  private static void failOnce(int seed) {
    if (TaskContext.get().attemptNumber() == 0) {
      MemoryTask task = MemoryTask.current();
      task.retry(() -> Rmm.alloc(1 << 20));
      task.retry(() -> SpillStore.current().allocate(1 << 20, null));
      task.retry(() -> Rmm.alloc(seed % 2 == 0 ? POOL + 1 : -1));
    }
  }

  private static void dieOnce(int seed) {
    if (seed == 0 && TaskContext.get().attemptNumber() == 0 && TaskContext.get().stageAttemptNumber() == 0) {
      MemoryTask.current().retry(() -> SpillStore.current().allocate(POOL / 2, null));
      SpillStore.current().spill(POOL);
      Runtime.getRuntime().halt(137);
    }
  }

  /** On each executor one task holds most of the pool and the other waits for it, when both are killed. */
  private static void killWaitingTasks() throws Exception {
    REPORTS.clear();
    String ready = newMeetingPlace();
    JavaFutureAction<Void> job = tasks().foreachAsync(seed -> {
      MemoryTask task = MemoryTask.current();
      Rmm.alloc(256);
      DeviceMemoryBuffer held = task.retry(() -> Rmm.alloc(POOL * 3 / 4));
      await(() -> MemoryGauges.all().get("waitingTasks").getAsLong() == 1);
      Files.createFile(Path.of(ready, SparkEnv.get().executorId()));
      await(() -> MemoryGauges.all().get("waitingTasks").getAsLong() == 0);
      await(TaskContext.get()::isInterrupted);
      Reference.reachabilityFence(held);
    });
    await(() -> Path.of(ready).toFile().list().length == 2);
    job.cancel(false);
    await(() -> REPORTS.size() == SLOTS);
    print("killed tasks that had waited", REPORTS.stream().filter(report -> !report.getWaitTime().isZero()).count());
  }

  /** Each task waits for the others, so that there is one in every slot. */
  private static List<String> inspectExecutors() throws Exception {
    String arrivals = newMeetingPlace();
    return tasks().map(seed -> {
      Files.createFile(Path.of(arrivals, seed.toString()));
      await(() -> Path.of(arrivals).toFile().list().length == SLOTS);
      // The leak cleaner frees what the collection after a failure has found.
      await(() -> Rmm.getTotalBytesAllocated() == 0);
      return "executor " + SparkEnv.get().executorId() + " on device " + Cuda.getDevice() + ", pinned "
          + PinnedMemoryPool.getTotalPoolSizeBytes() + ", pool " + metric("poolSizeBytes") + ", allocated "
          + metric("poolAllocatedBytes") + ", spilled now " + (metric("spillHostBytes") + metric("spillDiskBytes"))
          + ", used the disk " + (metric("spilledToDiskBytes") > 0);
    }).collect().stream().distinct().sorted().toList();
  }

  /** Reads a gauge where Spark's JMX sink has put it. */
  private static long metric(String name) throws Exception {
    MBeanServer server = ManagementFactory.getPlatformMBeanServer();
    ObjectName pattern = new ObjectName("metrics:name=*.plugin.rmmrs.spark.RmmPlugin." + name + ",*");
    return (Long) server.getAttribute(server.queryNames(pattern, null).iterator().next(), "Value");
  }

  private static String newMeetingPlace() throws IOException {
    return Files.createTempDirectory(Path.of("."), "meeting").toAbsolutePath().toString();
  }

  static void await(BooleanSupplier condition) throws InterruptedException {
    while (!condition.getAsBoolean()) {
      Thread.sleep(10);
    }
  }

  static void print(String name, Object finding) {
    System.out.println(name + "=" + finding);
  }
}
