package rmmrs.spill;

import java.util.ArrayList;
import java.util.Map;
import java.util.Objects;
import java.util.function.LongSupplier;
import org.slf4j.LoggerFactory;

/**
 * A user of a shared pool, with a budget of device memory. The budget covers the plain and spillable buffers that its
 * tasks make, for as long as they are on the device and whoever pins them. At the budget, the tenant's own idle buffers
 * are spilled, and then its tasks take turns. Any thread may use it.
 *
 * <pre>{@code
 * Tenant acme = store.openTenant("acme", 4L << 30);
 * try (MemoryTask task = acme.openTask("query 17")) {
 *   task.retry(() -> answer(query));
 * }
 * }</pre>
 */
public final class Tenant implements AutoCloseable {
  private final SpillStore store;
  private final TenantAccount account;
  private final Map<String, LongSupplier> gauges;
  private volatile Leaks leaks = Leaks.NONE;

  Tenant(SpillStore store, String name, long budgetBytes) {
    this.store = store;
    account = new TenantAccount(store, name, budgetBytes);
    gauges = MemoryGauges.of(store, account);
  }

  /** Returns the name that it was opened with. */
  public String getName() {
    return account.name;
  }

  /**
   * Starts one of the tenant's tasks on the calling thread; see {@link SpillStore#openTask}.
   *
   * @throws IllegalStateException if the tenant is closed, or the thread has an open task
   */
  public MemoryTask openTask(String name) {
    if (account.isClosed) {
      throw new IllegalStateException("The " + this + " is closed");
    }
    return store.tasks.open(store, Objects.requireNonNull(name, "name"), account);
  }

  /** Returns its gauges by name, which live as long as it does. */
  public Map<String, LongSupplier> getGauges() {
    return gauges;
  }

  /** Returns the figures of its buffers and of all its tasks so far. The leaks are those that closing it has found. */
  public TaskReport getReport() {
    return new TaskReport(account.name, account.peakBytes.get(), account.tally, leaks);
  }

  /**
   * Cancels its tasks, and closes its spillable buffers. Those that had outlived their task, and any such plain
   * buffers, are logged and reported as leaks. Plain buffers and pins stay valid. The pool and other tenants are left
   * alone, and the name can be used again. Closing again does nothing.
   */
  @Override
  public void close() {
    synchronized (account) {
      if (account.isClosed) {
        return;
      }
      account.isClosed = true;
      leaks = Leaks.of(account);
    }
    try {
      account.tasks.forEach(MemoryTask::cancel);
      new ArrayList<>(account.spillables).forEach(SpillableBuffer::close);
    } finally {
      Tenants.remove(this);
    }
    if (leaks.buffers > 0) {
      store.tally.add(Tally.Count.LEAKED_BUFFERS, leaks.buffers, account);
      LoggerFactory.getLogger(Tenant.class).warn("Leaks in tenant {}", getReport());
    }
  }

  @Override
  public String toString() {
    return account.toString();
  }

  boolean isOf(SpillStore other) {
    return store == other;
  }
}
