package ai.rapids.cudf;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.IntFunction;
import java.util.function.Supplier;

/**
 * The resource that {@link Rmm} allocates from on one device. It is immutable and replaced as a whole under the
 * write lock, so allocating and reading counters take no lock.
 */
final class CurrentResource {
  static final ReentrantReadWriteLock LOCK = new ReentrantReadWriteLock();

  /** Threads that {@link RmmDevices#callOn} has on another device for the moment. */
  static final AtomicInteger VISITORS = new AtomicInteger();

  /** The one resource that all threads use; null if there is none, or each thread chooses its device. */
  private static volatile CurrentResource adopted;
  /** Never changed in place. */
  private static volatile Map<Integer, CurrentResource> byDevice = Collections.emptyMap();

  final RmmDeviceMemoryResource resource;
  final NativeResource entry;
  final RmmTrackingResourceAdaptor<RmmDeviceMemoryResource> tracker;
  final long poolSize;

  @SuppressWarnings("unchecked")
  private CurrentResource(RmmDeviceMemoryResource chain) {
    NativeResource given = NativeResource.of(chain);
    RmmTrackingResourceAdaptor<RmmDeviceMemoryResource> found =
        ResourceChains.find(chain, RmmTrackingResourceAdaptor.class);
    tracker = found != null ? found : new RmmTrackingResourceAdaptor<>(chain, ResourceChains.ALIGNMENT);
    resource = found != null ? chain : tracker;
    entry = found != null ? given : tracker.layer;
    poolSize = ResourceChains.poolSize(chain);
  }

  static CurrentResource get() {
    CurrentResource only = adopted;
    if (only != null && VISITORS.get() == 0) {
      return only;
    }
    return byDevice.isEmpty() ? only : of(NativeCuda.bindDevice(true));
  }

  static CurrentResource of(int device) {
    CurrentResource only = adopted;
    return only != null && only.entry.device == device ? only : byDevice.get(device);
  }

  static Map<Integer, CurrentResource> all() {
    return byDevice;
  }

  static DeviceMemoryBuffer allocate(long size, StreamIdentity stream) {
    CurrentResource used = get();
    while (used != null) {
      try {
        return DeviceMemoryBuffer.allocateFrom(used.entry, size, stream);
      } catch (RmmException e) {
        // A resource that was replaced and closed under this call is no reason to fail it.
        CurrentResource successor = get();
        if (successor == null || successor == used || used.entry.withoutHandlers.handleIfOpen() != 0) {
          throw e;
        }
        used = successor;
      }
    }
    return DeviceMemoryBuffer.allocateFrom(NativeResource.plain(), size, stream);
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

  /** With no devices given, builds one chain and uses the device that it is on. A single device is adopted. */
  static void initialize(int[] devices, IntFunction<RmmDeviceMemoryResource> build) {
    exclusively(() -> {
      if (!byDevice.isEmpty()) {
        throw new IllegalStateException("RMM is already initialized");
      }
      List<RmmDeviceMemoryResource> chains = new ArrayList<>();
      try {
        Map<Integer, CurrentResource> built = new TreeMap<>();
        for (int device : devices.length == 0 ? new int[] {-1} : devices) {
          chains.add(build.apply(device));
          CurrentResource current = new CurrentResource(chains.get(chains.size() - 1));
          built.put(current.entry.device, current);
        }
        publish(built, built.size() == 1);
        return null;
      } catch (RuntimeException | Error e) {
        chains.forEach(chain -> ResourceChains.closeAfter(e, chain));
        throw e;
      }
    });
  }

  static RmmDeviceMemoryResource replace(
      RmmDeviceMemoryResource chain, RmmDeviceMemoryResource expected, boolean force) {
    return exclusively(() -> {
      CurrentResource current = get();
      RmmDeviceMemoryResource found = current == null ? null : current.resource;
      if (!force && found != expected) {
        throw new RmmException("The current resource is " + found + ", not the expected " + expected);
      }
      if (!byDevice.isEmpty() && (adopted == null || adopted != current)) {
        return installOn(NativeCuda.bindDevice(true), chain);
      }
      CurrentResource next = chain == null ? null : new CurrentResource(chain);
      publish(next == null ? Collections.emptyMap() : Collections.singletonMap(next.entry.device, next), true);
      return found;
    });
  }

  static void setHandler(RmmEventHandler handler, boolean debug) {
    // The user's code runs before the lock is taken.
    long[] rise = handler.getAllocThresholds();
    long[] fall = handler.getDeallocThresholds();
    exclusively(() -> {
      CurrentResource current = get();
      if (current == null) {
        throw new RmmException("RMM has not been initialized");
      }
      if (current.resource instanceof RmmEventHandlerResourceAdaptor) {
        throw new RmmException("Another event handler is already set");
      }
      return installOn(current.entry.device,
          new RmmEventHandlerResourceAdaptor<>(current.resource, current.tracker, handler, rise, fall, debug));
    });
  }

  static void clearHandler() {
    exclusively(() -> {
      CurrentResource current = get();
      if (current != null && current.resource instanceof RmmEventHandlerResourceAdaptor) {
        RmmEventHandlerResourceAdaptor<?> adaptor = (RmmEventHandlerResourceAdaptor<?>) current.resource;
        installOn(current.entry.device, adaptor.getWrapped());
        adaptor.releaseWrapped();
      }
      return null;
    });
  }

  /** Gives a device a chain, or with null none, and returns its previous one. Needs the write lock. */
  static RmmDeviceMemoryResource installOn(int device, RmmDeviceMemoryResource chain) {
    if (chain != null && NativeResource.of(chain).device != device) {
      throw new IllegalArgumentException(chain + " is on device " + NativeResource.of(chain).device + ", not "
          + device);
    }
    Map<Integer, CurrentResource> next = new TreeMap<>(byDevice);
    CurrentResource previous = chain == null ? next.remove(device) : next.put(device, new CurrentResource(chain));
    publish(next, adopted != null && next.keySet().equals(byDevice.keySet()));
    return previous == null ? null : previous.resource;
  }

  /** Needs the write lock. */
  static void publish(Map<Integer, CurrentResource> resources, boolean adopt) {
    CurrentResource only = adopt && resources.size() == 1 ? resources.values().iterator().next() : null;
    int device = only == null ? -1 : only.entry.device;
    if (device != (adopted == null ? -1 : adopted.entry.device)) {
      Rmm.adoptDevice(device);
    }
    RmmNative.publish(resources.values());
    // In this order a reader always finds either the old resource or the new one.
    if (only != null) {
      adopted = only;
    }
    byDevice = resources;
    adopted = only;
  }
}
