package rmmrs.bench;

import ai.rapids.cudf.PinnedMemoryPool;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import java.util.stream.LongStream;
import rmmrs.examples.TableClient;
import rmmrs.examples.TableClients;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/**
 * The example service's requests of 1 MiB, alone and beside large ones that never pause. The arguments are the pool's
 * size, the seconds of each phase, and the host limit.
 */
public final class ServiceLatency {
  /** Between the requests of one small client. */
  private static final long PERIOD = TimeUnit.MILLISECONDS.toNanos(4);
  private static final int ROUNDS = 3;

  private ServiceLatency() {}

  /** Prints a table, and fails if a request does, a byte is wrong or a budget is exceeded. */
  public static void main(String[] arguments) {
    long pool = RmmByteSize.parse(arguments[0]);
    long nanos = TimeUnit.SECONDS.toNanos(Long.parseLong(arguments[1]));
    long hostLimit = arguments.length > 2 ? RmmByteSize.parse(arguments[2]) : 5 * pool;
    Rmm.initialize(RmmAllocationMode.POOL, null, pool);
    PinnedMemoryPool.initialize(hostLimit + pool);
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(hostLimit));
        TableClients clients = new TableClients(store, Inputs.MIB)) {
      System.out.println("| Service | Small requests | Median, us | 99th percentile, us | 99.9th, us | Large requests "
          + "| Their GiB | Longest, ms | Spilled GiB | Rollbacks |\n| --- |" + " ---: |".repeat(9));
      phase("warming up", clients, true, nanos);
      LongStream.Builder idle = LongStream.builder();
      LongStream.Builder busy = LongStream.builder();
      for (int round = 0; round < ROUNDS; round++) {
        // An idle service has its small tables on the device.
        inParallel(clients.small, client -> LongStream.range(0, 8 * pool / 16 / Inputs.MIB).map(it -> client.request())
            .toArray()).forEach(CompletableFuture::join);
        Arrays.stream(phase("idle", clients, false, nanos / 2)).forEach(idle);
        Arrays.stream(phase("busy", clients, true, nanos)).forEach(busy);
      }
      System.out.println("| all idle | " + percentiles(idle.build().sorted().toArray()) + " |");
      System.out.println("| all busy | " + percentiles(busy.build().sorted().toArray()) + " |");
      clients.tenants.forEach(tenant -> {
        long budget = tenant.getGauges().get("budgetBytes").getAsLong();
        System.out.println("\n" + tenant.getReport() + "; budget " + RmmByteSize.format(budget));
        if (tenant.getReport().getPeakBytes() > budget) {
          throw new IllegalStateException("The " + tenant + " has exceeded its budget");
        }
      });
    }
  }

  /** Prints a row, and returns the times of the small requests. */
  private static long[] phase(String name, TableClients clients, boolean isBusy, long nanos) {
    long spilled = gauge("spilledBytes");
    long retries = gauge("retries");
    long end = System.nanoTime() + nanos;
    long[] bytes = new long[clients.large.size()];
    List<CompletableFuture<long[]>> large = inParallel(isBusy ? clients.large : List.of(), client -> {
      LongStream.Builder times = LongStream.builder();
      for (long start; (start = System.nanoTime()) < end; times.add(System.nanoTime() - start)) {
        bytes[clients.large.indexOf(client)] += client.request();
      }
      return times.build().toArray();
    });
    long[] small = sorted(inParallel(clients.small, client -> atAFixedRate(client, end)));
    long[] times = sorted(large);
    System.out.printf("| %s | %s | %d | %d | %d | %d | %d |%n", name, percentiles(small), times.length,
        Arrays.stream(bytes).sum() >> 30, isBusy ? times[times.length - 1] / 1_000_000 : 0,
        (gauge("spilledBytes") - spilled) >> 30, gauge("retries") - retries);
    return small;
  }

  private static String percentiles(long[] sorted) {
    int count = sorted.length;
    return count + " | " + sorted[count / 2] / 1000 + " | " + sorted[count * 99 / 100] / 1000 + " | "
        + sorted[(int) (count * 999L / 1000)] / 1000;
  }

  /** A request that is late because of the one before counts from when it was due, or a stall would count only once. */
  private static long[] atAFixedRate(TableClient client, long end) {
    LongStream.Builder times = LongStream.builder();
    for (long due = System.nanoTime(); due < end; due += PERIOD) {
      long start = due;
      for (long now = System.nanoTime(); now < due; start = now = System.nanoTime()) {
        LockSupport.parkNanos(due - now);
      }
      client.request();
      times.add(System.nanoTime() - start);
    }
    return times.build().toArray();
  }

  private static List<CompletableFuture<long[]>> inParallel(List<TableClient> all, Function<TableClient, long[]> work) {
    return all.stream()
        .map(client -> CompletableFuture.supplyAsync(() -> work.apply(client), job -> new Thread(job).start()))
        .toList();
  }

  private static long[] sorted(List<CompletableFuture<long[]>> times) {
    return times.stream().map(CompletableFuture::join).flatMapToLong(Arrays::stream).sorted().toArray();
  }

  private static long gauge(String name) {
    return MemoryGauges.all().get(name).getAsLong();
  }
}
