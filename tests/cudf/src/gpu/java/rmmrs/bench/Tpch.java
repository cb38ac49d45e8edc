package rmmrs.bench;

import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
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
 * scale factor, the queries' numbers, and the seconds to stay idle afterwards.
 */
public final class Tpch {
  private static final List<String> TABLES =
      List.of("customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier");

  private final SparkSession spark = SparkSession.builder().getOrCreate();
  private final Path data;
  private final String scale;

  private Tpch(Path data, String scale) {
    this.data = data;
    this.scale = scale;
  }

  public static void main(String[] arguments) {
    SparkMain.haltAfter(() -> {
      new Tpch(Path.of(arguments[0]), arguments[1]).run(arguments[2].split(","), Integer.parseInt(arguments[3]));
      return true;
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
    record(all, Metric.TIME, total);
    record(all, Metric.RESIDENT, peakResidentMib());
    System.out.printf(Locale.ROOT, "> %s: %.1f s, %.0f MiB resident%n", all, total / 1000, peakResidentMib());
    if (Subject.OURS) {
      System.out.println(CudfPool.getSnapshot());
      recordPinned(all, idleSeconds);
    }
  }

  private double measure(String query) throws Exception {
    String text = Files.readString(data.resolve("tpch-tools/tpch/" + query + ".sql"));
    SparkContext context = spark.sparkContext();
    ShuffleListener shuffles = new ShuffleListener();
    context.addSparkListener(shuffles);
    long start = System.nanoTime();
    Dataset<Row> plan = spark.sql(text);
    List<Row> rows = plan.collectAsList();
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

  /** Rows that tie in a query's order may come either way round. */
  private static String checksum(List<Row> rows) {
    String text = rows.stream().map(Row::toString).sorted().collect(Collectors.joining("\n"));
    return rows.size() + " rows, " + UUID.nameUUIDFromBytes(text.getBytes(StandardCharsets.UTF_8));
  }

  private void recordPinned(String all, int idleSeconds) throws JMException, InterruptedException {
    record(all, Metric.PINNED_HELD, gauge("pinnedPeakHeldBytes") / Inputs.MIB);
    record(all, Metric.PINNED_SLACK, gauge("pinnedPeakHeldBytes") / gauge("pinnedPeakBytes"));
    record(all, Metric.FALLBACKS, gauge("pinnedFallbacks"));
    record(all, Metric.GROWING, gauge("pinnedGrowthMillis"));
    if (idleSeconds > 0) {
      Thread.sleep(idleSeconds * 1000L);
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
    Subject.record("at scale factor " + scale + ": " + workload, metric, value);
  }
}
