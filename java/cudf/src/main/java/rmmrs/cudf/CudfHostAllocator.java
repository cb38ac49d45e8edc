package rmmrs.cudf;

import ai.rapids.cudf.HostMemoryAllocator;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer.MemoryBufferCleaner;
import ai.rapids.cudf.PinnedMemoryPool;
import java.lang.reflect.Constructor;
import org.slf4j.LoggerFactory;
import rmmrs.internal.Settings;

/** Gives pinned buffers to a program that has no {@link PinnedMemoryPool}. */
final class CudfHostAllocator implements HostMemoryAllocator {
  private final HostMemoryAllocator cudf;
  private final long pool;
  private final boolean prefersPinned = Settings.preferPinned();
  /** cuDF has no public way to a host buffer over memory of ours. */
  private final Constructor<HostMemoryBuffer> newBuffer;

  CudfHostAllocator(HostMemoryAllocator cudf, long pool) {
    this.cudf = cudf;
    this.pool = pool;
    try {
      newBuffer = HostMemoryBuffer.class.getDeclaredConstructor(long.class, long.class, MemoryBufferCleaner.class);
    } catch (NoSuchMethodException e) {
      throw new IllegalStateException("This cuDF makes its host buffers in an unknown way", e);
    }
    newBuffer.setAccessible(true);
  }

  @Override
  public HostMemoryBuffer allocate(long bytes, boolean preferPinned) {
    boolean isOurs = preferPinned && bytes > 0 && !PinnedMemoryPool.isInitialized();
    long address = isOurs ? PinnedSeam.allocate(pool, bytes) : -1;
    return address != -1 ? wrap(address, bytes) : Request.current().allocateFrom(cudf, bytes, preferPinned);
  }

  @Override
  public HostMemoryBuffer allocate(long bytes) {
    return allocate(bytes, prefersPinned);
  }

  private HostMemoryBuffer wrap(long address, long bytes) {
    Block block = new Block(pool, address, bytes);
    try {
      return newBuffer.newInstance(address, bytes, block);
    } catch (ReflectiveOperationException e) {
      block.cleanImpl(false);
      throw new IllegalStateException("cuDF could not make a host buffer", e);
    }
  }

  private static final class Block extends MemoryBufferCleaner {
    private final long pool;
    private final long address;
    private final long bytes;
    private volatile boolean isFreed;

    Block(long pool, long address, long bytes) {
      this.pool = pool;
      this.address = address;
      this.bytes = bytes;
    }

    @Override
    protected synchronized boolean cleanImpl(boolean logErrorIfNotClean) {
      if (isFreed) {
        return false;
      }
      isFreed = true;
      PinnedSeam.freeBehindAllStreams(pool, address, bytes);
      if (logErrorIfNotClean) {
        LoggerFactory.getLogger(CudfPool.class).error("A pinned host buffer of {} bytes was leaked (ID {})", bytes, id);
        logRefCountDebug("Leaked pinned host buffer");
      }
      return true;
    }

    @Override
    public boolean isClean() {
      return isFreed;
    }
  }
}
