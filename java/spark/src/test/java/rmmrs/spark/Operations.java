package rmmrs.spark;

import static rmmrs.spark.Scenarios.POOL;
import static rmmrs.spark.Scenarios.await;
import static rmmrs.spark.Scenarios.print;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudaFatalException;
import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.RandomAccessFile;
import java.net.URI;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.apache.spark.SparkEnv;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import rmmrs.examples.HistogramJob;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.TaskReport;

/**
 * A Spark application of one executor on the stand-in driver, which prints {@code name=value} findings for
 * {@link ClusterTest}. Its argument is the port of the executor's Prometheus agent.
 */
public final class Operations {
  private static final String MARKER = "a customer's secret ";
  private static final Queue<TaskReport> REPORTS = new ConcurrentLinkedQueue<>();
  private static final Queue<DeviceMemoryBuffer> CACHE = new ConcurrentLinkedQueue<>();
  private static final ExecutorService PREFETCHER = Executors.newFixedThreadPool(1);

  private Operations() {}

  public static void main(String[] arguments) throws Exception {
    RmmPlugin.addTaskListener(REPORTS::add);
    try (JavaSparkContext spark = new JavaSparkContext()) {
      JavaRDD<Integer> seeds = spark.parallelize(List.of(0, 1, 2, 3), 2);
      print("heap", seeds.map(seed -> Arrays.toString(HistogramJob.countOnHeap(seed, 2 * POOL))).collect());
      print("pipe", seeds.map(Operations::count).pipe("cat").collect());
      JavaRDD<Integer> one = spark.parallelize(List.of(0), 1);
      print("allocated after a prefetcher's leak", one.map(Operations::leakOnAnotherThreadOnce).first());
      print("spill file", one.map(unused -> inspectASpillFile()).first());
      try (InputStream metrics = URI.create("http://127.0.0.1:" + arguments[0] + "/metrics").toURL().openStream()) {
        print("prometheus", new String(metrics.readAllBytes(), StandardCharsets.UTF_8).lines()
            .filter(line -> line.startsWith("rmm_poolSizeBytes")).toList());
      }
      print("after a fatal error", one.map(Operations::loseTheDeviceOnce).first());
      await(() -> REPORTS.size() == 5);
      REPORTS.forEach(report -> print("report of " + report.getName().replaceAll(".*TID |\\)", ""),
          List.of(report.getSpilledBytes(), report.getSpilledToDiskBytes(), report.getPeakBytes(), report.getRetries(),
              report.getSplits(), report.getWaitTime().toMillis())));
      print("leaked bytes", REPORTS.stream().mapToLong(TaskReport::getLeakedBytes).sum());
    }
  }

  private static String count(int seed) throws InterruptedException {
    requireAFeederToBeAwaited();
    return Arrays.toString(HistogramJob.countOnDevice(seed, 2 * POOL));
  }

  /** On a thread that feeds a process, this returns once the plugin sees the task's own thread wait for that. */
  static void requireAFeederToBeAwaited() throws InterruptedException {
    String suffix = "(TID " + TaskContext.get().taskAttemptId() + ")";
    Thread own = Thread.getAllStackTraces().keySet().stream()
        .filter(thread -> thread.getName().startsWith("Executor task") && thread.getName().endsWith(suffix))
        .findFirst().orElseThrow();
    if (own != Thread.currentThread()) {
      await(() -> ChildProcesses.areReadBy(own));
    } else if (ChildProcesses.areReadBy(own)) {
      throw new AssertionError("A task's thread that runs a function is taken to wait");
    }
  }

  /** The first attempt loses one buffer and caches another. The pool's thread never joins the memory task. */
  private static String leakOnAnotherThreadOnce(int unused) throws Exception {
    TaskContext context = TaskContext.get();
    await(() -> Rmm.getTotalBytesAllocated() < 900);
    long before = Rmm.getTotalBytesAllocated();
    PREFETCHER.submit(() -> {
      org.apache.spark.TaskContext$.MODULE$.setTaskContext(context);
      if (context.attemptNumber() == 0) {
        Rmm.alloc(900);
        CACHE.add(Rmm.alloc(100));
        Cuda.memset(CACHE.element().getAddress(), (byte) 7, 100);
      } else {
        MemoryTask.current();
      }
    }).get();
    if (context.attemptNumber() == 0) {
      throw new IllegalStateException("failing on purpose");
    }
    try (DeviceMemoryBuffer cached = CACHE.remove(); HostMemoryBuffer copy = HostMemoryBuffer.allocateRaw(100)) {
      copy.copyFromDeviceBuffer(cached);
      return before + ", holding " + copy.getByte(99);
    }
  }

  private static String inspectASpillFile() throws Exception {
    // The files of earlier tasks are closed in the background, and must not vanish while they are read.
    await(() -> Arrays.stream(new File("/proc/self/fd").listFiles())
        .noneMatch(descriptor -> isASpillFileOfThisExecutor(descriptor.toPath())));
    byte[] text = MARKER.repeat(250_000).getBytes(StandardCharsets.US_ASCII);
    HostMemoryBuffer host = HostMemoryBuffer.allocateRaw(text.length);
    host.setBytes(0, text, 0, text.length);
    try (SpillableBuffer buffer = SpillStore.current().adoptFromHost(host);
        HostMemoryBuffer back = HostMemoryBuffer.allocateRaw(text.length);
        Stream<Path> descriptors = Files.list(Path.of("/proc/self/fd"))) {
      StringBuilder onDisk = new StringBuilder();
      for (Path file : descriptors.filter(Operations::isASpillFileOfThisExecutor).toList()) {
        onDisk.append(Files.readString(file, StandardCharsets.ISO_8859_1));
      }
      buffer.read(0, back, 0, text.length, null);
      return onDisk.length() + " bytes, with the marker " + (onDisk.indexOf(MARKER) >= 0) + ", intact "
          + back.asByteBuffer().equals(ByteBuffer.wrap(text));
    }
  }

  private static boolean isASpillFileOfThisExecutor(Path descriptor) {
    try {
      Path local = Path.of(System.getenv("SPARK_EXECUTOR_DIRS")).toRealPath();
      Path file = Files.readSymbolicLink(descriptor);
      return file.startsWith(local) && file.getFileName().toString().startsWith("rmm-spill-");
    } catch (IOException closed) {
      return false;
    }
  }

  /** The error is hidden behind another one, as it would be by a library of kernels. */
  private static String loseTheDeviceOnce(int seed) throws Exception {
    if (!SparkEnv.get().executorId().equals("0")) {
      return "attempt " + TaskContext.get().attemptNumber() + " on executor " + SparkEnv.get().executorId() + ": "
          + count(seed);
    }
    // The countdown, CUDA_ERROR_ILLEGAL_ADDRESS and "sticky", as control.rs lays them out.
    Path control = Path.of(System.getenv("STAND_IN_CONTROL"));
    try (RandomAccessFile file = new RandomAccessFile(control.toFile(), "rw")) {
      // The next executor gets a healthy device.
      Files.delete(control);
      Files.write(control, new byte[(int) file.length()]);
      file.seek(128);
      file.write(ByteBuffer.allocate(12).order(ByteOrder.nativeOrder()).putInt(1).putInt(700).putInt(1).array());
    }
    try {
      Cuda.deviceSynchronize();
      return "no error";
    } catch (CudaFatalException e) {
      throw new IllegalStateException("a kernel failed");
    }
  }
}
