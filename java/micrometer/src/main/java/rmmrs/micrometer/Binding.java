package rmmrs.micrometer;

import io.micrometer.core.instrument.Meter;
import io.micrometer.core.instrument.MeterRegistry;
import io.micrometer.core.instrument.Tags;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.Tenant;

/** The meters in one registry, which come and go with the tenants. */
final class Binding {
  static final String TENANT = "tenant";

  private final MeterRegistry registry;
  private final Tags tags;
  private final List<Meter> ofProcess;
  /** The watch calls one method at a time, and none once it is closed. */
  private final Map<Tenant, List<Meter>> ofTenants = new HashMap<>();
  private final MemoryGauges.TenantWatch watch;

  Binding(MeterRegistry registry, Tags tags) {
    this.registry = registry;
    this.tags = tags;
    ofProcess = Meters.register(registry, "rmm.", MemoryGauges.all(), tags);
    watch = MemoryGauges.watchTenants(this::add, this::remove);
  }

  void close() {
    watch.close();
    ofProcess.forEach(registry::remove);
    ofTenants.values().forEach(meters -> meters.forEach(registry::remove));
  }

  /** Under a prefix of their own, since Prometheus allows a name only one set of tag keys. */
  private void add(Tenant tenant) {
    ofTenants.put(
        tenant, Meters.register(registry, "rmm.tenant.", tenant.getGauges(), tags.and(TENANT, tenant.getName())));
  }

  private void remove(Tenant tenant) {
    ofTenants.getOrDefault(tenant, Collections.emptyList()).forEach(registry::remove);
    ofTenants.remove(tenant);
  }
}
