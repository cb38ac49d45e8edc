package rmmrs.bench;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.CudaMemoryBuffer;
import ai.rapids.cudf.Rmm;
import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.TimeoutException;
import org.apache.spark.SparkContext;
import org.apache.spark.sql.SparkSession;
import rmmrs.bench.table.Metric;
import rmmrs.bench.table.Sample;
import rmmrs.cudf.CudfPool;
import rmmrs.cudf.PoolSnapshot;

/**
 * Times queries in a local Spark. Arguments: the folder of {@link Tables}, its line items, the pool in GiB, rounds, and
 * the queries of a round, such as {@code scan:16,join}. A failed query is counted, and fails the run only on our pool.
 */
public final class SparkQueries {
  private static final boolean ON_GPU = !Subject.NAME.equals("cpu");

  private final boolean clocked = ON_GPU && AllocatorClock.install();
  private final SparkSession spark = SparkSession.builder().getOrCreate();
  private final long rows;
  private final long poolGib;
  private int failures;

  private SparkQueries(long rows, long poolGib) {
    this.rows = rows;
    this.poolGib = poolGib;
  }

  public static void main(String[] arguments) {
    SparkMain.haltAfter(() -> {
      SparkQueries queries = new SparkQueries(Long.parseLong(arguments[1]), Long.parseLong(arguments[2]));
      queries.run(arguments[0], Integer.parseInt(arguments[3]), arguments[4]);
      return !Subject.OURS || queries.failures == 0;
    });
  }

  private static List<Query> parse(String list) {
    List<Query> queries = new ArrayList<>();
    for (String item : list.split(",")) {
      String[] parts = item.split(":");
      int times = parts.length > 1 ? Integer.parseInt(parts[1]) : 1;
      queries.addAll(Collections.nCopies(times, Query.valueOf(parts[0].toUpperCase(Locale.ROOT))));
    }
    return queries;
  }

  private void run(String folder, int rounds, String list) throws TimeoutException {
    spark.sparkContext().setLogLevel("ERROR");
    Subject.requireInPlace(poolGib * Inputs.GIB);
    // Leaves the card only what spark-rapids reserves by default, as on a real executor.
    CudaMemoryBuffer ballast = ON_GPU ? Rmm.allocCuda(Cuda.memGetInfo().free - WholeCard.RESERVE, null) : null;
    Tables.open(spark, folder);
    List<Query> queries = parse(list);
    for (int round = 0; round < rounds; round++) {
      int earlierFailures = failures;
      double millis = 0;
      for (Query query : queries) {
        millis += measure(query);
      }
      if (queries.size() > 1 && failures == earlierFailures) {
        Subject.record(workload(list.replace(",", " + ")), Metric.TIME, millis);
      }
    }
    if (Subject.OURS) {
      PoolSnapshot pool = CudfPool.getSnapshot();
      System.out.println("> " + pool.getRemaps() + " remaps in " + pool.getRemapNanos() / 1_000_000 + " ms");
    }
    Reference.reachabilityFence(ballast);
  }

  private double measure(Query query) throws TimeoutException {
    SparkContext context = spark.sparkContext();
    QueryListener listener = new QueryListener();
    context.addSparkListener(listener);
    if (clocked) {
      AllocatorClock.take();
    }
    long start = System.nanoTime();
    String checksum = attempt(query);
    double millis = (System.nanoTime() - start) / 1e6;
    listener.finish(context);

    String workload = workload(query.toString());
    Subject.record(workload, Metric.RUNS, 1);
    Subject.record(workload, Metric.FAILURES, checksum == null ? 1 : 0);
    Subject.record(workload, Metric.SPILLED, (double) listener.spilledBytes.get() / Inputs.MIB);
    Subject.record(workload, Metric.RETRIES, listener.retries.get());
    recordAllocator(workload, checksum != null);
    if (checksum != null) {
      Subject.record(workload, Metric.TIME, millis);
      recordChecksum(query, checksum);
      System.out.printf(Locale.ROOT, "> %s: %.0f ms%n", query, millis);
    }
    return millis;
  }

  /** Null if the query fails. */
  private String attempt(Query query) {
    try {
      return Query.checksum(query.plan(spark));
    } catch (Exception failure) {
      failures++;
      System.out.printf("> %s failed: %.300s%n", query, failure.toString().replace('\n', ' '));
      return null;
    }
  }

  private void recordAllocator(String workload, boolean hasFinished) {
    if (clocked) {
      AllocatorClock.Reading reading = AllocatorClock.take();
      if (hasFinished) {
        if (reading.calls() == 0) {
          throw new IllegalStateException(workload + " allocated nothing, so it did not run on the GPU");
        }
        Subject.record(workload, Metric.ALLOCATOR, reading.nanos() / 1e6);
      }
      Subject.record(workload, Metric.LONGEST_CALL, reading.longestNanos() / 1e6);
      Subject.record(workload, Metric.REFUSALS, reading.refusals());
      Subject.record(workload, Metric.POOL_REFUSALS, reading.poolRefusals());
      if (reading.refusals() > 0) {
        Subject.record(workload, Metric.REFUSAL, reading.refusalNanos() / 1e3 / reading.refusals());
      }
    }
  }

  /** Without the pool and the version, so that all of those must agree. */
  private void recordChecksum(Query query, String checksum) {
    String workload = String.format(Locale.ROOT, "%s, %,d rows", query, rows);
    new Sample(Subject.NAME, workload, Metric.CHECKSUM, checksum).appendTo(Subject.SAMPLES);
    if (rows == Query.REFERENCE_ROWS) {
      new Sample(Sample.EXPECTED, workload, Metric.CHECKSUM, query.reference).appendTo(Subject.SAMPLES);
    }
  }

  private String workload(String queries) {
    String size = rows == Query.REFERENCE_ROWS ? "" : String.format(Locale.ROOT, ", %,d rows", rows);
    return queries + size + ", " + poolGib + " GiB";
  }
}
