package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.stream.Stream;
import rmmrs.internal.FlightEvents;
import rmmrs.internal.Unchecked;
import rmmrs.internal.spill.SpillSupport;

/**
 * The wrapper objects of the chain that is installed on one device. The native library decides what is installed.
 * Each change ends with a new snapshot of that, so allocating and reading counters take no lock.
 */
final class CurrentResource {
  static final ReentrantReadWriteLock LOCK = new ReentrantReadWriteLock();

  /** A hot loop captures call sites this many times as it fills a pool. One that may grow has no size to speak of. */
  private static final int GROWTH_STEPS = 64;
  private static final long LARGEST_GROWTH_STEP = 1 << 30;

  private static volatile Snapshot snapshot = new Snapshot(Collections.emptyMap(), -1);

  static {
    SpillSupport.set(new SpillBridge());
  }

  final RmmDeviceMemoryResource resource;
  final NativeResource entry;
  final RmmTrackingResourceAdaptor<RmmDeviceMemoryResource> tracker;
  final int device;
  final long poolSize;

  private static final class Snapshot {
    final Map<Integer, CurrentResource> byDevice;
    /** Null unless all threads use one device, and that has a chain. */
    final CurrentResource adopted;

    Snapshot(Map<Integer, CurrentResource> byDevice, int adoptedDevice) {
      this.byDevice = byDevice;
      adopted = byDevice.get(adoptedDevice);
    }
  }

  @SuppressWarnings("unchecked")
  private CurrentResource(RmmDeviceMemoryResource chain) {
    NativeResource given = NativeResource.of(chain);
    RmmTrackingResourceAdaptor<?> found = given.findTracker();
    tracker = found != null ? (RmmTrackingResourceAdaptor<RmmDeviceMemoryResource>) found
        : new RmmTrackingResourceAdaptor<>(chain, RmmByteSize.ALIGNMENT);
    resource = found != null ? chain : tracker;
    entry = found != null ? given : tracker.layer;
    device = entry.device();
    poolSize = given.largestPoolSize();
    if (poolSize > 0) {
      entry.growthStep = Math.min(poolSize / GROWTH_STEPS + 1, LARGEST_GROWTH_STEP);
    }
  }

  /** Returns that of the calling thread's device, or null. */
  static CurrentResource get() {
    return get(ThreadState.current());
  }

  private static CurrentResource get(ThreadState thread) {
    Snapshot now = snapshot;
    if (now.adopted != null && thread.deviceOverrides == 0) {
      return now.adopted;
    }
    return now.byDevice.isEmpty() ? null : now.byDevice.get(BlockSource.bindDevice(ThreadDevice.choice()));
  }

  static CurrentResource require() {
    CurrentResource current = get();
    if (current == null) {
      throw new RmmException("RMM has not been initialized");
    }
    return current;
  }

  static Map<Integer, CurrentResource> all() {
    return snapshot.byDevice;
  }

  static DeviceMemoryBuffer allocate(long size, StreamIdentity stream) {
    ThreadState thread = ThreadState.current();
    CurrentResource used = get(thread);
    while (used != null) {
      try {
        return DeviceMemoryBuffer.allocateFrom(used.entry, size, stream, thread);
      } catch (RmmException e) {
        // A resource that was replaced and closed under this call is no reason to fail it.
        CurrentResource successor = get(thread);
        if (successor == null || successor == used || !used.isClosed()) {
          throw e;
        }
        used = successor;
      }
    }
    return DeviceMemoryBuffer.allocateFrom(BlockSource.plain(), size, stream, thread);
  }

  /** A handler's adaptor does not count, since clearing the handler closes that alone. */
  private boolean isClosed() {
    return (resource instanceof RmmEventHandlerResourceAdaptor ? entry.upstream : entry).handleIfOpen() == 0;
  }

  static void requireNoReadLock() {
    if (LOCK.getReadHoldCount() > 0 && !LOCK.isWriteLockedByCurrentThread()) {
      throw new IllegalStateException("This call needs Rmm.writeLock, but the thread holds Rmm.readLock");
    }
  }

  static <T> T exclusively(Supplier<T> action) {
    requireNoReadLock();
    LOCK.writeLock().lock();
    try {
      return action.get();
    } finally {
      LOCK.writeLock().unlock();
    }
  }

  static void runExclusively(Runnable action) {
    exclusively(() -> {
      action.run();
      return null;
    });
  }

  static void initialize(Stream<Supplier<RmmDeviceMemoryResource>> builders) {
    runExclusively(() -> {
      if (!all().isEmpty()) {
        throw new IllegalStateException("RMM is already initialized");
      }
      List<CurrentResource> built = new ArrayList<>();
      try {
        builders.forEachOrdered(builder -> built.add(new CurrentResource(builder.get())));
        change(built, () -> installOnly(built.stream().map(each -> each.entry).toArray()));
      } catch (RuntimeException | Error e) {
        built.forEach(each -> Unchecked.closeAfter(e, each.resource));
        throw e;
      }
    });
  }

  static RmmDeviceMemoryResource replace(
      RmmDeviceMemoryResource chain, RmmDeviceMemoryResource expected, boolean force) {
    return exclusively(() -> {
      RmmDeviceMemoryResource found = resourceOf(get());
      if (!force && found != expected) {
        throw new RmmException("The current resource is " + found + ", not the expected " + expected);
      }
      if (chain != null || found != null) {
        install(chain, entry -> installHere(ThreadDevice.choice(), entry));
      }
      return found;
    });
  }

  /** Gives a device a chain, or with null none, and returns its previous one. */
  static RmmDeviceMemoryResource replaceOn(int device, RmmDeviceMemoryResource chain) {
    return exclusively(() -> {
      RmmDeviceMemoryResource previous = resourceOf(all().get(device));
      install(chain, entry -> installOn(device, entry));
      return previous;
    });
  }

  static void setHandler(RmmEventHandler handler, boolean debug) {
    // The user's code runs before the lock is taken.
    long[] rise = handler.getAllocThresholds();
    long[] fall = handler.getDeallocThresholds();
    runExclusively(() -> {
      CurrentResource current = require();
      RmmEventHandlerResourceAdaptor<?> adaptor = new RmmEventHandlerResourceAdaptor<>(
          current.resource, current.tracker, handler, rise, fall, debug, NativeResource.DEVICE_HANDLER);
      try {
        install(adaptor, CurrentResource::installHandler);
      } catch (RmmException refused) {
        adaptor.releaseWrapped();
        throw refused;
      }
    });
  }

  static void clearHandler() {
    runExclusively(() -> {
      CurrentResource current = get();
      if (current == null) {
        return;
      }
      closeHandler(current.device);
      // Under other layers, the adaptor stays where its wrapper has it, and only forwards.
      if (current.resource instanceof RmmEventHandlerResourceAdaptor) {
        RmmEventHandlerResourceAdaptor<?> adaptor = (RmmEventHandlerResourceAdaptor<?>) current.resource;
        replaceOn(current.device, adaptor.getWrapped());
        adaptor.releaseWrapped();
      }
      Reclaiming.removeUnusedLayer(current.device);
    });
  }

  /** Makes a native change that installs no new chain. */
  static void change(Runnable nativeCall) {
    change(Collections.emptyList(), nativeCall);
  }

  /** Makes a native change, and then asks which of the old and the offered chains are installed. */
  private static synchronized void change(List<CurrentResource> offered, Runnable nativeCall) {
    List<CurrentResource> candidates = new ArrayList<>(all().values());
    candidates.addAll(offered);
    nativeCall.run();
    Map<Integer, CurrentResource> byDevice = new TreeMap<>();
    candidates.stream().filter(each -> isInstalled(each.entry)).forEach(each -> byDevice.put(each.device, each));
    snapshot = new Snapshot(byDevice, NativeCuda.adoptedDevice());
    Reclaiming.onChainsChanged();
    MemoryCleaner.Daemon.isAnyResourceInstalled = !byDevice.isEmpty();
    if (byDevice.isEmpty()) {
      FlightEvents.disconnect();
    } else {
      NativeLibrary.watchForExit();
      FlightEvents.connect(events -> all().values().forEach(each -> events.pool(each.device, each.entry::figure)));
    }
  }

  private static void install(RmmDeviceMemoryResource chain, Consumer<NativeResource> nativeCall) {
    if (chain == null) {
      change(() -> nativeCall.accept(null));
      return;
    }
    CurrentResource next = new CurrentResource(chain);
    try {
      change(Collections.singletonList(next), () -> nativeCall.accept(next.entry));
    } catch (RuntimeException refused) {
      if (next.resource != chain) {
        next.tracker.releaseWrapped();
      }
      throw refused;
    }
  }

  static RmmDeviceMemoryResource resourceOf(CurrentResource current) {
    return current == null ? null : current.resource;
  }

  /** Makes these the only chains. */
  static native void installOnly(Object[] chains);

  static native void setShuttingDown(boolean underWay);

  static native void adoptDevice(int deviceOrNegative);

  private static native void installHere(int choice, NativeResource chainOrNull);

  private static native void installOn(int device, NativeResource chainOrNull);

  private static native void installHandler(NativeResource adaptor);

  private static native void closeHandler(int device);

  private static native boolean isInstalled(NativeResource chain);
}
