package rmmrs.spill;

import ai.rapids.cudf.Rmm;
import ai.rapids.cudf.RmmHolders;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Locale;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.LongSupplier;
import java.util.function.ToLongFunction;
import rmmrs.internal.GaugeBean;
import rmmrs.internal.GaugeBean.Operation;
import rmmrs.internal.Values;

/** The pool's and the spill store's figures, for a metrics system. One whose subject is absent reads 0. */
public final class MemoryGauges {
  private MemoryGauges() {}

  /** Returns every gauge by name. They may be read from any thread at any time. */
  public static Map<String, LongSupplier> all() {
    Map<String, LongSupplier> gauges = new LinkedHashMap<>(Rmm.getGauges());
    gauges.put("spillableBytes", ofStore(store -> store.catalog.spillableBytes()));
    gauges.put("spillHostBytes", ofStore(store -> store.catalog.hostBytes()));
    gauges.put("spillDiskBytes", ofStore(store -> store.catalog.diskBytes()));
    gauges.put("spills", total(Tally.Count.SPILLS));
    gauges.put("spilledBytes", total(Tally.Count.SPILLED_BYTES));
    gauges.put("spilledToDiskBytes", total(Tally.Count.WRITTEN_BYTES));
    gauges.put("droppedUnchangedBytes", total(Tally.Count.UNCHANGED_BYTES));
    gauges.put("restoredBytes", total(Tally.Count.RESTORED_BYTES));
    gauges.put("retries", total(Tally.Count.RETRIES));
    gauges.put("splits", total(Tally.Count.SPLITS));
    gauges.put("waitMillis", ofStore(store -> TimeUnit.NANOSECONDS.toMillis(store.tally.get(Tally.Count.WAIT_NANOS))));
    gauges.put("waitingTasks", ofStore(store -> store.arbiter.waitingTasks()));
    return Collections.unmodifiableMap(gauges);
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

  private static LongSupplier total(Tally.Count count) {
    return ofStore(store -> store.tally.get(count));
  }
}
