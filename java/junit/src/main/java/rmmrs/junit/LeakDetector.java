package rmmrs.junit;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.LongConsumer;
import java.util.stream.Collectors;
import rmmrs.internal.leaks.BufferObserver;
import rmmrs.spill.MemoryGauges;
import rmmrs.spill.MemoryTask;
import rmmrs.spill.SpillStore;
import rmmrs.spill.SpillableBuffer;
import rmmrs.spill.TaskReport;

/** Follows the buffers of one test, and finds those that it did not close. */
final class LeakDetector extends BufferObserver {
  private static final int MOST_CALL_SITES = 10;

  private final LongConsumer onAllocation;
  private final Set<SpillStore> stores = ConcurrentHashMap.newKeySet();
  /** Tasks and tenants close the spillable buffers that they are left with, so only their reports tell of those. */
  private final Queue<String> reports = new ConcurrentLinkedQueue<>();
  private MemoryGauges.TenantWatch tenants;

  // Guarded by this, which is never held while a buffer is freed.
  private final Map<Object, OpenBuffer> open = new LinkedHashMap<>();
  private final List<OpenBuffer> leaked = new ArrayList<>();
  private Thread finisher;

  /** {@code onAllocation} is given the size of each new device buffer, and may throw to refuse it. */
  LeakDetector(LongConsumer onAllocation) {
    this.onAllocation = onAllocation;
  }

  @Override
  public void onOpened(Object handle, Kind kind, long bytes) {
    if (kind == Kind.DEVICE && bytes > 0) {
      onAllocation.accept(bytes);
    } else if (kind == Kind.SPILLABLE) {
      // The test may have installed a store of its own.
      listenToStore();
    }
    OpenBuffer buffer = new OpenBuffer(handle, kind, bytes);
    synchronized (this) {
      open.put(handle, buffer);
    }
  }

  @Override
  public void onClosed(Object handle, boolean isFreedAsLeak) {
    // A store is no longer installed by the time that it closes what it was left with.
    boolean isLeak = isFreedAsLeak || handle instanceof SpillableBuffer && !Current.store().isPresent();
    synchronized (this) {
      OpenBuffer buffer = open.remove(handle);
      // What goes with a leak that is being freed, such as the parent of a slice, is no leak of its own.
      if (buffer != null && isLeak && Thread.currentThread() != finisher && !buffer.isLeakExpected()) {
        leaked.add(buffer);
      }
    }
  }

  void start() {
    listenToStore();
    tenants = MemoryGauges.watchTenants(opened -> { }, closed -> note("tenant", closed.getReport()));
    current = this;
  }

  /** Frees the device memory that is left, closes the store, and describes each kind of leak. */
  List<String> finish() {
    List<String> problems = new ArrayList<>();
    try {
      tenants.close();
      Current.task().ifPresent(task -> problems.add(end(task)));
      problems.addAll(reports);
      sweep();
    } finally {
      current = null;
    }
    synchronized (this) {
      if (!leaked.isEmpty()) {
        problems.add(0, describe(leaked));
      }
    }
    return problems;
  }

  private void listenToStore() {
    Current.store().filter(stores::add).ifPresent(store -> store.onTaskEnd(report -> note("task", report)));
  }

  private void note(String owner, TaskReport report) {
    if (report.getLeakedBuffers() > 0) {
      reports.add("The " + owner + " '" + report.getName() + "' ended with " + report.getLeakedBuffers()
          + " open buffer(s) of " + report.getLeakedBytes() + " bytes\n" + report.getLeakSites());
    }
  }

  private void sweep() {
    // Each of these holds buffers of the later kinds open.
    sweep(Kind.DEVICE_SLICE);
    sweep(Kind.SPILLABLE);
    Current.store().ifPresent(SpillStore::close);
    sweep(Kind.DEVICE);
    sweep(Kind.HOST_SLICE);
    sweep(Kind.HOST);
  }

  /** The next test on this thread could not open a task otherwise. */
  private static String end(MemoryTask task) {
    try {
      task.close();
      return "The test did not close its " + task;
    } catch (IllegalStateException joined) {
      return "The test did not leave the " + task + ", which it had joined";
    }
  }

  private void sweep(Kind kind) {
    List<OpenBuffer> left;
    synchronized (this) {
      finisher = Thread.currentThread();
      left = open.values().stream().filter(buffer -> buffer.kind == kind).collect(Collectors.toList());
    }
    // A slice goes before the slice that it is of.
    Collections.reverse(left);
    for (OpenBuffer buffer : left) {
      synchronized (this) {
        if (open.remove(buffer.handle) == null) {
          continue;
        } else if (!buffer.isLeakExpected()) {
          leaked.add(buffer);
        }
      }
      buffer.freeDeviceMemory();
    }
  }

  private static String describe(List<OpenBuffer> leaks) {
    Map<String, List<OpenBuffer>> bySite = leaks.stream().collect(
        Collectors.groupingBy(leak -> leak.noun() + leak.callSite(), LinkedHashMap::new, Collectors.toList()));
    StringBuilder text = new StringBuilder("The test did not close " + leaks.size() + " buffer(s)");
    bySite.values().stream().sorted(Comparator.comparingLong(same -> -bytesOf(same))).limit(MOST_CALL_SITES)
        .forEach(same -> text.append("\n  ").append(same.size()).append(' ').append(same.get(0).noun())
            .append(same.size() > 1 ? "s of " : " of ").append(bytesOf(same))
            .append(same.size() > 1 ? " bytes in all" : " bytes").append(same.get(0).callSite()));
    if (bySite.size() > MOST_CALL_SITES) {
      text.append("\n  and those of ").append(bySite.size() - MOST_CALL_SITES).append(" more call site(s)");
    }
    return text.toString();
  }

  private static long bytesOf(List<OpenBuffer> buffers) {
    return buffers.stream().mapToLong(buffer -> buffer.bytes).sum();
  }
}
