package rmmrs.examples;

import java.util.SplittableRandom;
import rmmrs.spill.Tenant;

/** Scans and replaces its own tables at random, and checks every byte that comes back. One thread uses it at a time. */
public final class TableClient implements AutoCloseable {
  private static final int REQUESTS_PER_PUT = 5;

  private final TableService service;
  private final long[] sizes;
  /** Each table's contents follow from its seed. */
  private final long[] seeds;
  private final SplittableRandom random;

  /** Uploads a table of each size. */
  public TableClient(Tenant tenant, long pageSize, long[] sizes, SplittableRandom random) {
    service = new TableService(tenant, pageSize);
    this.sizes = sizes.clone();
    this.random = random;
    seeds = new long[sizes.length];
    for (int table = 0; table < sizes.length; table++) {
      put(table);
    }
  }

  /** Makes one request, and returns the size of its table. */
  public long request() {
    int table = random.nextInt(sizes.length);
    if (random.nextInt(REQUESTS_PER_PUT) == 0) {
      put(table);
    } else {
      scan(table);
    }
    return sizes[table];
  }

  /** Checks all tables once more. */
  @Override
  public void close() {
    try {
      for (int table = 0; table < sizes.length; table++) {
        scan(table);
      }
    } finally {
      service.close();
    }
  }

  private void put(int table) {
    long seed = random.nextLong();
    service.put("table " + table, sizes[table], (offset, page) -> {
      for (long at = 0; at < page.getLength(); at += Long.BYTES) {
        page.setLong(at, seed + offset + at);
      }
    });
    seeds[table] = seed;
  }

  private void scan(int table) {
    long seed = seeds[table];
    service.scan("table " + table, (offset, page) -> {
      for (long at = 0; at < page.getLength(); at += Long.BYTES) {
        if (page.getLong(at) != seed + offset + at) {
          throw new IllegalStateException("Table " + table + " is wrong at byte " + (offset + at));
        }
      }
    });
  }
}
