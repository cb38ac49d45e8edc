package rmmrs.micrometer;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.rapids.cudf.DeviceMemoryBuffer;
import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmAllocationMode;
import io.micrometer.core.instrument.FunctionCounter;
import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tag;
import io.micrometer.core.instrument.Tags;
import io.micrometer.core.instrument.simple.SimpleMeterRegistry;
import io.micrometer.prometheusmetrics.PrometheusConfig;
import io.micrometer.prometheusmetrics.PrometheusMeterRegistry;
import java.lang.ref.WeakReference;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.LongSupplier;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillOptions;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.Tenant;

@SuppressWarnings("try")
class RmmMetricsTest {
  private static final long MIB = 1 << 20;

  private final PrometheusMeterRegistry registry =
      new PrometheusMeterRegistry(PrometheusConfig.DEFAULT).throwExceptionOnRegistrationFailure();
  private final RmmMetrics metrics = new RmmMetrics();
  private SpillStore store;

  @AfterEach
  void end() {
    metrics.close();
    if (store != null) {
      store.close();
      Rmm.shutdown();
    }
  }

  @Test
  void followsAPoolAndAStoreThatComeLater() {
    metrics.bindTo(registry);
    assertScraped("rmm_pool_size_bytes 0.0", "rmm_spills_total 0.0");
    start();
    try (DeviceMemoryBuffer plain = Rmm.alloc(1000); SpillableBuffer idle = store.allocate(4096, null)) {
      store.spill(Long.MAX_VALUE);
      assertScraped("rmm_pool_allocated_bytes 1000.0", "rmm_spill_host_bytes 4096.0", "rmm_spills_total 1.0",
          "rmm_spilled_bytes_total 4096.0", "# TYPE rmm_spilled_bytes_total counter",
          "# TYPE rmm_pool_peak_bytes gauge", "# HELP rmm_spill_disk_bytes The spilled data on disk");
    }
  }

  /** It fails when the library gains a gauge, which then needs a line in {@link Figure}. */
  @Test
  void everyGaugeIsDescribedAndScraped() {
    metrics.bindTo(registry);
    start();
    try (Tenant tenant = store.openTenant("a", MIB)) {
      Set<String> keys = new HashSet<>(MemoryGauges.all().keySet());
      keys.addAll(tenant.getGauges().keySet());
      keys.remove("poolRemapMillis");
      keys.forEach(key -> assertNotNull(Figure.named(key), key + " has no line in Figure"));
      int expected = MemoryGauges.all().size() - 1 + tenant.getGauges().size();
      assertEquals(expected, registry.scrape().lines().filter(line -> line.startsWith("rmm_")).count());
      assertEquals(expected, registry.getMeters().stream().map(meter -> meter.getId().getName()).distinct()
          .filter(name -> name.matches("rmm(\\.[a-z]+)+")).count());
    }
  }

  @Test
  void theGaugesOfANewerLibraryKeepTheirWholeNames() {
    Meters.register(registry, "rmm.", Map.of("newThingMillis", () -> 3, "newThingNanos", () -> 4), Tags.empty());
    assertScraped("rmm_new_thing_millis 3.0", "rmm_new_thing_nanos 4.0");
  }

  @Test
  void timesAreInSeconds() {
    Meters.register(registry, "rmm.", Map.<String, LongSupplier>of("waitMillis", () -> 1500,
        "poolRemapMillis", () -> 2, "poolRemapNanos", () -> 2_500_000), Tags.empty());
    assertScraped("rmm_wait_time_seconds_total 1.5", "rmm_pool_remap_time_seconds_total 0.0025");
  }

  @Test
  void metersOutliveACollection() {
    MeterRegistry simple = new SimpleMeterRegistry();
    WeakReference<RmmMetrics> dropped = new WeakReference<>(new RmmMetrics());
    dropped.get().bindTo(simple);
    start();
    try (Tenant tenant = store.openTenant("a", MIB)) {
      System.gc();
      assertNull(dropped.get());
      try (MemoryTask task = tenant.openTask("t"); SpillableBuffer idle = store.allocate(4096, null)) {
        store.spill(Long.MAX_VALUE);
      }
      assertEquals(64 * MIB, simple.get("rmm.pool.size").gauge().value());
      assertEquals(1, simple.get("rmm.spills").functionCounter().count());
      assertEquals(MIB, simple.get("rmm.tenant.budget").gauge().value());
      assertEquals(1, simple.get("rmm.tenant.spills").functionCounter().count());
    }
  }

  @Test
  void tenantsComeAndGo() {
    start();
    try (Tenant early = store.openTenant("early", 1024)) {
      metrics.bindTo(registry);
      try (Tenant late = store.openTenant("late", 2048);
           MemoryTask task = late.openTask("t");
           DeviceMemoryBuffer buffer = Rmm.alloc(512)) {
        assertScraped("rmm_tenant_budget_bytes{tenant=\"early\"} 1024.0", "rmm_pool_allocated_bytes 512.0",
            "rmm_tenant_device_bytes{tenant=\"early\"} 0.0", "rmm_tenant_device_bytes{tenant=\"late\"} 512.0");
      }
      assertFalse(registry.scrape().contains("\"late\""));
      try (Tenant again = store.openTenant("late", 4096)) {
        assertScraped("rmm_tenant_budget_bytes{tenant=\"late\"} 4096.0", "rmm_tenant_peak_bytes{tenant=\"late\"} 0.0");
      }
    }
    assertFalse(registry.scrape().contains("rmm_tenant"));
  }

  @Test
  void tenantsGoWithTheirStore() {
    metrics.bindTo(registry);
    start();
    store.openTenant("a", 1024);
    store.close();
    assertFalse(registry.scrape().contains("rmm_tenant"));
    store = SpillStore.install(new SpillOptions());
    store.openTenant("a", 2048);
    assertScraped("rmm_tenant_budget_bytes{tenant=\"a\"} 2048.0");
  }

  @Test
  void closedTenantsLeaveNothingBehind() {
    metrics.bindTo(registry);
    start();
    int before = registry.getMeters().size();
    List<WeakReference<Tenant>> closed = IntStream.range(0, 200).parallel().mapToObj(number -> {
      try (Tenant tenant = store.openTenant("tenant " + number, MIB)) {
        return new WeakReference<>(tenant);
      }
    }).toList();
    System.gc();
    assertEquals(0, closed.stream().filter(tenant -> tenant.get() != null).count());
    assertEquals(before, registry.getMeters().size());
    assertFalse(registry.scrape().contains("rmm_tenant"));
  }

  @Test
  void aNameStaysText() {
    metrics.bindTo(registry);
    start();
    String name = "Größe.A \"x\"} 1\nrmm_forged{a=\\";
    try (Tenant odd = store.openTenant(name, 1024); Tenant alike = store.openTenant("größe_a", 2048)) {
      assertEquals(1024, registry.get("rmm.tenant.budget").tag("tenant", name).gauge().value());
      assertScraped("rmm_tenant_budget_bytes{tenant=\"Größe.A \\\"x\\\"} 1\\nrmm_forged{a=\\\\\"} 1024.0",
          "rmm_tenant_budget_bytes{tenant=\"größe_a\"} 2048.0");
      assertTrue(registry.scrape().lines().noneMatch(line -> line.startsWith("rmm_forged")));
    }
  }

  @Test
  void everyMeterHasTheExtraTags() {
    start();
    try (RmmMetrics tagged = new RmmMetrics(Tags.of("gpu", "0")); Tenant tenant = store.openTenant("a", 1024)) {
      tagged.bindTo(registry);
      assertScraped("rmm_retries_total{gpu=\"0\"} 0.0", "rmm_tenant_retries_total{gpu=\"0\",tenant=\"a\"} 0.0");
      for (Meter meter : registry.getMeters()) {
        assertTrue(meter.getId().getTags().contains(Tag.of("gpu", "0")), meter.getId().toString());
      }
    }
  }

  @Test
  void closingEmptiesEveryRegistry() {
    MeterRegistry other = new SimpleMeterRegistry();
    FunctionCounter foreign = FunctionCounter.builder("foreign", this, unused -> 1).register(other);
    start();
    try (Tenant before = store.openTenant("before", 1024)) {
      List.of(registry, other, other).forEach(metrics::bindTo);
      assertEquals(registry.getMeters().size() + 1, other.getMeters().size());
      metrics.close();
      try (Tenant after = store.openTenant("after", 1024)) {
        assertEquals("", registry.scrape());
        assertEquals(List.of(foreign), other.getMeters());
      }
    }
    assertEquals("These RmmMetrics are closed",
        assertThrows(IllegalStateException.class, () -> metrics.bindTo(other)).getMessage());
  }

  @Test
  void theTenantTagIsReserved() {
    assertEquals("The tag 'tenant' is for a tenant's name; choose another key",
        assertThrows(IllegalArgumentException.class, () -> new RmmMetrics(Tags.of("tenant", "a"))).getMessage());
  }

  private void start() {
    Rmm.initialize(RmmAllocationMode.POOL, null, 64 * MIB);
    store = SpillStore.install(new SpillOptions());
  }

  private void assertScraped(String... lines) {
    String scrape = registry.scrape();
    for (String line : lines) {
      assertTrue(scrape.lines().anyMatch(line::equals), () -> line + " is not in\n" + scrape);
    }
  }
}
