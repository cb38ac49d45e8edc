package rmmrs.spill;

import ai.rapids.cudf.HostMemoryBuffer;
import java.util.LinkedHashSet;
import java.util.Set;
import java.util.stream.Stream;

/**
 * What is on the host and on disk. A buffer that is on the device and still has such a copy is <em>clean</em>, and the
 * copy is <em>spare</em>. The catalog guards this.
 */
final class SpilledCopies {
  final boolean hasDisk;
  final long hostLimit;
  final IdleBuffers idleOnHost = new IdleBuffers();
  final Set<SpillableBuffer> spareOnHost = new LinkedHashSet<>();
  final Set<SpillableBuffer> spareOnDisk = new LinkedHashSet<>();
  /** Includes room that is reserved for a buffer on its way. */
  volatile long hostBytes;
  volatile long diskBytes;
  /** Set by a write that fails, and cleared by one that succeeds or by the end of a file. */
  volatile boolean isDiskFull;
  private volatile long spareHostBytes;

  SpilledCopies(SpillOptions options) {
    hostLimit = options.hostLimit;
    hasDisk = !options.directories.isEmpty();
  }

  /** The most that has somewhere to go. Any thread may ask. */
  long room() {
    return hasDisk ? Long.MAX_VALUE : roomOnHost() + spareHostBytes;
  }

  /** Whether any idle buffer is sure to have somewhere to go. */
  boolean canSpill() {
    return hasDisk && !isDiskFull;
  }

  long roomOnHost() {
    return hostLimit - hostBytes;
  }

  Stream<SpillableBuffer> clean() {
    return Stream.concat(spareOnHost.stream(), spareOnDisk.stream());
  }

  /** For a buffer that is about to return to the device. */
  void markSpare(SpillableBuffer buffer) {
    (buffer.host != null ? spareOnHost : spareOnDisk).add(buffer);
    spareHostBytes += buffer.host != null ? buffer.length : 0;
  }

  /** It allocates nothing. */
  void unmarkSpare(SpillableBuffer buffer) {
    spareHostBytes -= spareOnHost.remove(buffer) ? buffer.length : 0;
    spareOnDisk.remove(buffer);
  }

  /** The old copies are the caller's to free. It allocates nothing. */
  void set(SpillableBuffer buffer, HostMemoryBuffer host, SpillFile file) {
    diskBytes += file != null && file != buffer.file ? buffer.length : 0;
    if (buffer.account != null) {
      buffer.account.hostBytes += (host == null ? 0 : buffer.length) - (buffer.host == null ? 0 : buffer.length);
      buffer.account.diskBytes += (file == null ? 0 : buffer.length) - (buffer.file == null ? 0 : buffer.length);
    }
    buffer.host = host;
    buffer.file = file;
  }
}
