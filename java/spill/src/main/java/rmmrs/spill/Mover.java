package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import ai.rapids.cudf.PinnedMemoryPool;

/**
 * What one thread needs to move a buffer. Its stream is otherwise idle, so a copy never queues behind a user's
 * work, and threads copy at the same time.
 */
final class Mover implements AutoCloseable {
  private static final long PIECE = 16 << 20;

  final Cuda.Stream stream = new Cuda.Stream(true);
  private final Cuda.Event marker = new Cuda.Event();

  /** Bypasses the default host allocator, which a user may have replaced with one that spills. */
  static HostMemoryBuffer allocateHost(long bytes) {
    HostMemoryBuffer pinned = PinnedMemoryPool.tryAllocate(bytes);
    try {
      return pinned != null ? pinned : HostMemoryBuffer.allocateRaw(bytes);
    } catch (OutOfMemoryError e) {
      // No cause, or it would be taken for a full device.
      throw new SpillException("The host has no memory to spill to. " + e.getMessage(), null);
    }
  }

  /** A copy engine finishes one copy before it begins another, so a long one would hold up every small request. */
  static void copy(MemoryBuffer target, long targetOffset, MemoryBuffer source, long offset, long count,
      Cuda.Stream on) {
    long done = 0;
    do {
      long piece = Math.min(PIECE, count - done);
      target.copyFromMemoryBuffer(targetOffset + done, source, offset + done, piece, on);
      done += piece;
    } while (done < count);
  }

  static void closeAllReferences(MemoryBuffer buffer) {
    while (buffer.getRefCount() > 0) {
      buffer.close();
    }
  }

  void awaitQueuedWork(Cuda.Stream other, Deadline deadline) {
    marker.record(other);
    deadline.await(marker);
  }

  @Override
  public void close() {
    marker.close();
    stream.close();
  }
}
