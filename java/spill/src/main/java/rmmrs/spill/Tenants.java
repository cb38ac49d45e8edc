package rmmrs.spill;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import org.slf4j.LoggerFactory;

/** The open tenants, and those who watch them. A watcher is called under this class's lock, and so in order. */
final class Tenants {
  private static final Map<String, Tenant> OPEN = new LinkedHashMap<>();
  private static final List<Watcher> WATCHERS = new CopyOnWriteArrayList<>();

  private static final class Watcher {
    final Consumer<Tenant> opened;
    final Consumer<Tenant> closed;

    Watcher(Consumer<Tenant> opened, Consumer<Tenant> closed) {
      this.opened = opened;
      this.closed = closed;
    }
  }

  private Tenants() {}

  static synchronized Tenant open(SpillStore store, String name, long budgetBytes) {
    store.requireOpen();
    if (OPEN.containsKey(name)) {
      throw new IllegalStateException("The " + OPEN.get(name) + " is open already");
    }
    Tenant tenant = new Tenant(store, name, budgetBytes);
    OPEN.put(name, tenant);
    WATCHERS.forEach(watcher -> tell(watcher.opened, tenant));
    return tenant;
  }

  static synchronized void remove(Tenant tenant) {
    OPEN.remove(tenant.getName());
    WATCHERS.forEach(watcher -> tell(watcher.closed, tenant));
  }

  static synchronized List<Tenant> of(SpillStore store) {
    List<Tenant> found = new ArrayList<>(OPEN.values());
    found.removeIf(tenant -> !tenant.isOf(store));
    return found;
  }

  static synchronized MemoryGauges.TenantWatch watch(Consumer<Tenant> opened, Consumer<Tenant> closed) {
    Watcher watcher = new Watcher(opened, closed);
    WATCHERS.add(watcher);
    new ArrayList<>(OPEN.values()).forEach(tenant -> tell(opened, tenant));
    return () -> {
      synchronized (Tenants.class) {
        WATCHERS.remove(watcher);
      }
    };
  }

  private static void tell(Consumer<Tenant> listener, Tenant tenant) {
    try {
      listener.accept(tenant);
    } catch (RuntimeException e) {
      LoggerFactory.getLogger(Tenant.class).warn("A watcher failed on the {}", tenant, e);
    }
  }
}
