package rmmrs.examples;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import org.junit.jupiter.api.Test;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.TaskReport;
import rmmrs.spill.Tenant;

class TableServiceTest {
  @Test
  void everyRequestOfThreeTenantsFinishesWithinItsBudget() {
    long pool = 1 << 20;
    Rmm.initialize(RmmAllocationMode.POOL, null, pool);
    try (SpillStore store = SpillStore.install(new SpillOptions().withHostLimit(pool))) {
      TableClients clients = new TableClients(store, 4096);
      assertTrue(MemoryGauges.all().get("spilledBytes").getAsLong() >= 3 * pool);
      clients.request(300);
      clients.close();
      for (Tenant tenant : clients.tenants) {
        TaskReport report = tenant.getReport();
        assertTrue(report.getPeakBytes() > pool / 2 && report.getPeakBytes() <= pool * 6 / 10, report.toString());
        assertTrue(report.getSpilledToDiskBytes() > 0 && report.getLeakedBuffers() == 0, report.toString());
      }
      assertEquals(0, Rmm.getTotalBytesAllocated());
    } finally {
      Rmm.shutdown();
    }
  }
}
