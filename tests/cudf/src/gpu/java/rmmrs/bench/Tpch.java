package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudaMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.UUID;
import java.util.stream.Collectors;
import javax.management.JMException;
import javax.management.ObjectName;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import rmmrs.bench.table.Metric;
import rmmrs.bench.table.Sample;
import rmmrs.cudf.CudfPool;

/**
 * Runs TPC-H-derived queries once each, in a local Spark with no warm-up. Arguments: the data folder of run.sh, the
 * scale factor, the queries' numbers, the seconds to stay idle afterwards, and a pool in GiB. Unless that is 0, ballast
 * holds the rest of the card, and a failed query fails the run only on our pool.
 */
public final class Tpch {
  private static final List<String> TABLES =
      List.of("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier");

  private final SparkSession spark = SparkSession.builder().getOrCreate();
  private final Path data;
  private final String scale;
  private final int cardGib;
  private int failures;

  private Tpch(Path data, String scale, int cardGib) {
    this.data = data;
    this.scale = scale;
    this.cardGib = cardGib;
  }

  public static void main(String[] arguments) {
    SparkMain.haltAfter(() -> {
      Tpch tpch = new Tpch(Path.of(arguments[0]), arguments[1], Integer.parseInt(arguments[4]));
      boolean hasBallast = tpch.cardGib > 0 && !Subject.NAME.equals("cpu");
      CudaMemoryBuffer ballast = hasBallast ? Rmm.allocCuda(Cuda.memGetInfo().free - WholeCard.RESERVE, null) : null;
      tpch.run(arguments[2].split(","), Integer.parseInt(arguments[3]));
      Reference.reachabilityFence(ballast);
      return tpch.failures == 0 || hasBallast && !Subject.OURS;
    });
  }

  private void run(String[] queries, int idleSeconds) throws Exception {
    spark.sparkContext().setLogLevel("ERROR");
    double total = ManagementFactory.getRuntimeMXBean().getUptime();
    record("start-up", Metric.TIME, total);
    long start = System.nanoTime();
    for (String table : TABLES) {
      spark.read().parquet(data.resolve("tpch-" + scale).resolve(table).toString()).createOrReplaceTempView(table);
    }
    total += (System.nanoTime() - start) / 1e6;
    for (String number : queries) {
      total += measure("q" + number);
    }
    String all = "start-up and " + queries.length + " queries";
    record(all, Metric.FINISHED, queries.length - failures);
    if (failures == 0) {
      record(all, Metric.TIME, total);
    }
    record(all, Metric.RESIDENT, peakResidentMib());
    System.out.printf(Locale.ROOT, "> %s: %.1f s, %d failed, %.0f MiB resident%n", all, total / 1000, failures,
        peakResidentMib());
    if (Subject.OURS) {
      System.out.println(CudfPool.getSnapshot());
      recordHostMemory(all, idleSeconds);
    }
  }

  private double measure(String query) throws Exception {
    String text = Files.readString(data.resolve("tpch-tools/tpch/" + query + ".sql"));
    SparkContext context = spark.sparkContext();
    ShuffleListener shuffles = new ShuffleListener();
    context.addSparkListener(shuffles);
    long start = System.nanoTime();
    Dataset<Row> plan = spark.sql(text);
    List<Row> rows;
    try {
      rows = plan.collectAsList();
    } catch (Exception failure) {
      failures++;
      System.out.printf("> %s failed: %.300s%n", query, failure.toString().replace('\n', ' '));
      System.out.println(failure.getMessage());
      awaitCancelledTasks();
      shuffles.finish(context);
      return 0;
    }
    double millis = (System.nanoTime() - start) / 1e6;
    record(query, Metric.TIME, millis);
    // Without the release, so that all releases must agree.
    new Sample(Subject.NAME, "scale factor " + scale + ": " + query, Metric.CHECKSUM, checksum(rows))
        .appendTo(Subject.SAMPLES);
    String executed = plan.queryExecution().executedPlan().toString();
    // For the log, since adaptive execution may choose another plan in the next run.
    System.out.printf(Locale.ROOT, "%s took %.0f ms:%n%s%n", query, millis, executed);
    if (!Subject.NAME.equals("cpu") && !executed.contains("Gpu")) {
      throw new IllegalStateException(query + " did not run on the GPU");
    }
    shuffles.finish(context);
    return millis;
  }

  /** They would take memory from the next query. */
  private void awaitCancelledTasks() throws InterruptedException {
    spark.sparkContext().cancelAllJobs();
    do {
      Thread.sleep(200);
    } while (Arrays.stream(spark.sparkContext().statusTracker().getExecutorInfos())
        .anyMatch(executor -> executor.numRunningTasks() > 0));
  }

  /** Rows that tie in a query's order may come either way round. */
  private static String checksum(List<Row> rows) {
    String text = rows.stream().map(Row::toString).sorted().collect(Collectors.joining("\n"));
    return rows.size() + " rows, " + UUID.nameUUIDFromBytes(text.getBytes(StandardCharsets.UTF_8));
  }

  private void recordHostMemory(String all, int idleSeconds) throws JMException, InterruptedException {
    record(all, Metric.PINNED_HELD, gauge("pinnedPeakHeldBytes") / Inputs.MIB);
    record(all, Metric.PINNED_SLACK, gauge("pinnedPeakHeldBytes") / gauge("pinnedPeakBytes"));
    record(all, Metric.FALLBACKS, gauge("pinnedFallbacks"));
    record(all, Metric.GROWING, gauge("pinnedGrowthMillis"));
    record(all, Metric.OVERFLOW, gauge("overflowPeakBytes") / Inputs.MIB);
    record(all, Metric.OVERFLOWED, gauge("overflowCount"));
    if (idleSeconds > 0) {
      Thread.sleep(idleSeconds * 1000L);
      record(idleSeconds + " s after the last query", Metric.OVERFLOW, gauge("overflowHeldBytes") / Inputs.MIB);
      record(idleSeconds + " s after the last query", Metric.PINNED_HELD, gauge("pinnedHeldBytes") / Inputs.MIB);
    }
  }

  private static double gauge(String name) throws JMException {
    return (Long) ManagementFactory.getPlatformMBeanServer().getAttribute(new ObjectName("rmmrs:type=Memory"), name);
  }

  private static double peakResidentMib() throws IOException {
    return Files.readAllLines(Path.of("/proc/self/status")).stream().filter(line -> line.startsWith("VmHWM:"))
        .mapToDouble(line -> Long.parseLong(line.replaceAll("\\D", "")) / 1024.0).sum();
  }

  private void record(String workload, Metric metric, double value) {
    String card = cardGib > 0 ? " in " + cardGib + " GiB" : "";
    Subject.record("at scale factor " + scale + card + ": " + workload, metric, value);
  }
}
