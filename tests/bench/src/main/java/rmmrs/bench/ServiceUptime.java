package rmmrs.bench;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import ai.rapids.cudf.RmmByteSize;
import java.io.File;
import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import rmmrs.examples.TableClients;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;

/**
 * What the example service keeps over many requests. Its threads are replaced all the time, and its tenants ten times.
 * The arguments are the number of requests and the size of a page, of which the pool has 64.
 */
public final class ServiceUptime {
  private static final int ROWS = 10;
  private static final int REQUESTS_PER_THREAD = 20;

  private ServiceUptime() {}

  /** Prints a table. */
  public static void main(String[] arguments) throws IOException {
    long requests = Long.parseLong(arguments[0]);
    long page = RmmByteSize.parse(arguments[1]);
    Rmm.initialize(RmmAllocationMode.POOL, null, 64 * page);
    System.out.println("| Requests | Heap, KiB | Open files | Threads | Resident, MiB | Written to disk, MiB |\n|"
        + " ---: |".repeat(6));
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(128 * page))) {
      for (long done = 0, row = 1; row <= ROWS; row++) {
        try (TableClients clients = new TableClients(store, page)) {
          while (done < requests * row / ROWS) {
            clients.request(REQUESTS_PER_THREAD);
            done += REQUESTS_PER_THREAD * (clients.small.size() + clients.large.size());
          }
          printRow(done);
        }
      }
    }
  }

  private static void printRow(long requests) throws IOException {
    System.gc();
    long heap = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
    long residentPages = Long.parseLong(Files.readString(Path.of("/proc/self/statm")).split(" ")[1]);
    System.out.printf("| %d | %d | %d | %d | %d | %d |%n", requests, heap >> 10,
        new File("/proc/self/fd").list().length, new File("/proc/self/task").list().length, residentPages >> 8,
        MemoryGauges.all().get("spilledToDiskBytes").getAsLong() >> 20);
  }
}
