package rmmrs.spill;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmHolders;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.LongSupplier;
import java.util.function.ToLongFunction;
import rmmrs.internal.GaugeBean;
import rmmrs.internal.GaugeBean.Operation;
import rmmrs.internal.Values;

/** The pool's and the spill store's figures, for a metrics system. One whose subject is absent reads 0. */
public final class MemoryGauges {
  /** The end of {@link #watchTenants}. */
  public interface TenantWatch extends AutoCloseable {
    /** Stops watching. Closing again does nothing. */
    @Override
    void close();
  }

  /** Kept, since a metrics registry may refer to the gauges weakly. */
  private static Map<String, LongSupplier> all;

  private MemoryGauges() {}

  /** Returns every gauge by name. They may be read from any thread at any time, and are never collected. */
  public static synchronized Map<String, LongSupplier> all() {
    if (all == null) {
      Map<String, LongSupplier> gauges = new LinkedHashMap<>(Rmm.getGauges());
      gauges.put("spillableBytes", ofStore(store -> store.catalog.spillableBytes(store.budgets.pool)));
      gauges.put("spillHostBytes", ofStore(store -> store.copies.hostBytes));
      gauges.put("spillDiskBytes", ofStore(store -> store.copies.diskBytes));
      addTotals(gauges, count -> ofStore(store -> store.tally.get(count)));
      gauges.put("waitingTasks", ofStore(store -> store.arbiter.waitingTasks()));
      all = Collections.unmodifiableMap(gauges);
    }
    return all;
  }

  /**
   * Tells of each tenant, of any store, that is open now or is opened later, and of its closing. The calls come one at
   * a time, on the thread that opens or closes the tenant.
   */
  public static TenantWatch watchTenants(Consumer<Tenant> opened, Consumer<Tenant> closed) {
    return Tenants.watch(Objects.requireNonNull(opened, "opened"), Objects.requireNonNull(closed, "closed"));
  }

  /**
   * Publishes the gauges as the attributes of the JMX bean {@code rmmrs:type=Memory}. Its operations give the
   * {@link RmmHolders}, and change which call sites are captured.
   *
   * @return false if that bean is registered already
   */
  public static boolean registerBean() {
    return GaugeBean.register(all(), Arrays.asList(
        new Operation("describeHolders", "The call sites and tasks that hold most", () -> RmmHolders.now().toString()),
        new Operation("dumpLive", "What is live now, as collapsed stacks", () -> RmmHolders.now().toCollapsedStacks()),
        new Operation("dumpPeak", "What was live near the peak, as collapsed stacks",
            () -> RmmHolders.nearPeak().toCollapsedStacks()),
        new Operation("captureCallSites", "Captures off, sampled or all from now on, and returns what it was", "which",
            MemoryGauges::captureCallSites)));
  }

  /**
   * Removes that bean.
   *
   * @return false if it was not registered
   */
  public static boolean unregisterBean() {
    return GaugeBean.unregister();
  }

  static Map<String, LongSupplier> of(SpillStore store, TenantAccount tenant) {
    Map<String, LongSupplier> gauges = new LinkedHashMap<>();
    gauges.put("budgetBytes", tenant.budget::limit);
    gauges.put("deviceBytes", tenant.budget::used);
    gauges.put("peakBytes", tenant.peakBytes::get);
    gauges.put("spillableBytes", () -> store.catalog.spillableBytes(tenant.budget));
    gauges.put("spillHostBytes", () -> tenant.hostBytes);
    gauges.put("spillDiskBytes", () -> tenant.diskBytes);
    addTotals(gauges, count -> () -> tenant.tally.get(count));
    gauges.put("waitingTasks", () -> store.arbiter.waitingAmong(tenant.tasks.stream().map(task -> task.standing)));
    return Collections.unmodifiableMap(gauges);
  }

  private static void addTotals(Map<String, LongSupplier> gauges, Function<Tally.Count, LongSupplier> total) {
    gauges.put("spills", total.apply(Tally.Count.SPILLS));
    gauges.put("spilledBytes", total.apply(Tally.Count.SPILLED_BYTES));
    gauges.put("spilledToDiskBytes", total.apply(Tally.Count.WRITTEN_BYTES));
    gauges.put("droppedUnchangedBytes", total.apply(Tally.Count.UNCHANGED_BYTES));
    gauges.put("restoredBytes", total.apply(Tally.Count.RESTORED_BYTES));
    gauges.put("retries", total.apply(Tally.Count.RETRIES));
    gauges.put("splits", total.apply(Tally.Count.SPLITS));
    LongSupplier waitNanos = total.apply(Tally.Count.WAIT_NANOS);
    gauges.put("waitMillis", () -> TimeUnit.NANOSECONDS.toMillis(waitNanos.getAsLong()));
    gauges.put("leakedBuffers", total.apply(Tally.Count.LEAKED_BUFFERS));
  }

  private static String captureCallSites(String which) {
    String before = RmmHolders.getCallSites().name().toLowerCase(Locale.ROOT);
    RmmHolders.setCallSites(RmmHolders.CallSites.valueOf(Values.callSites(which.trim()).toUpperCase(Locale.ROOT)));
    return before;
  }

  private static LongSupplier ofStore(ToLongFunction<SpillStore> figure) {
    return () -> {
      SpillStore store = SpillStore.currentOrNull();
      return store == null ? 0 : figure.applyAsLong(store);
    };
  }
}
