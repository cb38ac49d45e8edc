package ai.rapids.cudf;

import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;

/**
 * The resource that {@link Rmm} allocates from. It is immutable and replaced as a whole under the write lock,
 * so allocating and reading counters take no lock.
 */
final class CurrentResource {
  static final ReentrantReadWriteLock LOCK = new ReentrantReadWriteLock();

  /** Null while {@link Rmm} is not initialized. */
  private static volatile CurrentResource current;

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
    return current;
  }

  static DeviceMemoryBuffer allocate(long size, StreamIdentity stream) {
    CurrentResource used = current;
    while (used != null) {
      try {
        return DeviceMemoryBuffer.allocateFrom(used.entry, size, stream);
      } catch (RmmException e) {
        // A resource that was replaced and closed under this call is no reason to fail it.
        CurrentResource successor = current;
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

  static void initialize(Supplier<RmmDeviceMemoryResource> build) {
    exclusively(() -> {
      if (current != null) {
        throw new IllegalStateException("RMM is already initialized");
      }
      RmmDeviceMemoryResource chain = build.get();
      try {
        return install(chain);
      } catch (RuntimeException | Error e) {
        ResourceChains.closeAfter(e, chain);
        throw e;
      }
    });
  }

  static RmmDeviceMemoryResource replace(
      RmmDeviceMemoryResource chain, RmmDeviceMemoryResource expected, boolean force) {
    return exclusively(() -> {
      RmmDeviceMemoryResource found = current == null ? null : current.resource;
      if (!force && found != expected) {
        throw new RmmException("The current resource is " + found + ", not the expected " + expected);
      }
      return install(chain);
    });
  }

  static void setHandler(RmmEventHandler handler, boolean debug) {
    // The user's code runs before the lock is taken.
    long[] rise = handler.getAllocThresholds();
    long[] fall = handler.getDeallocThresholds();
    exclusively(() -> {
      if (current == null) {
        throw new RmmException("RMM has not been initialized");
      }
      if (current.resource instanceof RmmEventHandlerResourceAdaptor) {
        throw new RmmException("Another event handler is already set");
      }
      current = new CurrentResource(
          new RmmEventHandlerResourceAdaptor<>(current.resource, current.tracker, handler, rise, fall, debug));
      return null;
    });
  }

  static void clearHandler() {
    exclusively(() -> {
      if (current != null && current.resource instanceof RmmEventHandlerResourceAdaptor) {
        RmmEventHandlerResourceAdaptor<?> adaptor = (RmmEventHandlerResourceAdaptor<?>) current.resource;
        current = new CurrentResource(adaptor.getWrapped());
        adaptor.releaseWrapped();
      }
      return null;
    });
  }

  /** Makes a chain, or with null none, the current one and returns the previous. Needs the write lock. */
  static RmmDeviceMemoryResource install(RmmDeviceMemoryResource chain) {
    CurrentResource previous = current;
    if (chain != null || previous != null) {
      Rmm.adoptDevice(chain == null ? -1 : NativeResource.of(chain).device());
    }
    current = chain == null ? null : new CurrentResource(chain);
    return previous == null ? null : previous.resource;
  }
}
