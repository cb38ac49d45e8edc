package rmmrs.examples;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.SplittableRandom;
import java.util.concurrent.CompletableFuture;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.Tenant;

/**
 * Three tenants of a {@link TableService}, whose tables take four times the pool, and whose budgets are 60% of it each.
 * A tenant has one client with tables of one page, and two with tables of up to half the pool.
 */
public final class TableClients implements AutoCloseable {
  /** The tenants. */
  public final List<Tenant> tenants = new ArrayList<>();
  /** The clients whose tables have one page. */
  public final List<TableClient> small = new ArrayList<>();
  /** The others. */
  public final List<TableClient> large = new ArrayList<>();

  /** Uploads the tables. The pool must have at least 16 pages. */
  public TableClients(SpillStore store, long pageSize) {
    long pages = Rmm.getPoolSize() / pageSize;
    SplittableRandom random = new SplittableRandom(1);
    for (String name : Arrays.asList("red", "green", "blue")) {
      Tenant tenant = store.openTenant(name, pages * pageSize * 6 / 10);
      tenants.add(tenant);
      long[] onePage = LongStream.generate(() -> pageSize).limit(pages / 16).toArray();
      small.add(new TableClient(tenant, pageSize, onePage, random.split()));
      long share = (pages * 4 / 3 - onePage.length) / 2 + 1;
      for (long first : new long[] {pages / 2, pages / 4}) {
        LongStream.Builder sizes = LongStream.builder().add(first * pageSize);
        for (long left = share - first, next; left > 0; left -= next) {
          next = Math.min(left, (long) Math.pow(pages / 2, random.nextDouble()) + 1);
          sizes.add(next * pageSize);
        }
        large.add(new TableClient(tenant, pageSize, sizes.build().toArray(), random.split()));
      }
    }
  }

  /** Has every client make 20 requests, and prints the tenants' reports. The argument is the pool's size (64MiB). */
  public static void main(String[] arguments) {
    Rmm.initialize(RmmAllocationMode.POOL, null, RmmByteSize.parse(arguments.length > 0 ? arguments[0] : "64MiB"));
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(2 * Rmm.getPoolSize()));
        TableClients clients = new TableClients(store, 1 << 20)) {
      clients.request(20);
      clients.tenants.forEach(tenant -> System.out.println(tenant.getReport()));
    } finally {
      Rmm.shutdown();
    }
  }

  /** Has every client make that many requests, all at the same time. */
  public void request(int count) {
    CompletableFuture.allOf(all().map(client -> CompletableFuture.runAsync(
        () -> LongStream.range(0, count).forEach(unused -> client.request()), work -> new Thread(work).start()))
        .toArray(CompletableFuture<?>[]::new)).join();
  }

  @Override
  public void close() {
    all().forEach(TableClient::close);
    tenants.forEach(Tenant::close);
  }

  private Stream<TableClient> all() {
    return Stream.concat(small.stream(), large.stream());
  }
}
