package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.List;
import java.util.zip.CRC32;

/** A buffer's bytes on disk. They have no header: their extents and checksums stay here, out of reach of damage. */
final class SpillFile {
  /** How much is copied at a time. */
  private static final int STEP = 4 << 20;
  /** Each has a checksum, so that reading a range reads little else. */
  private static final int PAGE = 64 << 10;

  private final SpillFolders folders;
  private final long length;
  private final int[] checksums;
  private final long nonce;
  private final List<Extent> extents;

  private SpillFile(long length, SpillFolders folders, Path directory, boolean holesFirst) {
    this.folders = folders;
    this.length = length;
    checksums = new int[Math.toIntExact((length + PAGE - 1) / PAGE)];
    nonce = folders.cipher == null ? 0 : folders.cipher.nextNonce();
    // Last, since nothing would free them if the rest threw.
    extents = folders.space.reserve(length, directory, holesFirst);
  }

  /** Writes a host or device buffer to the first directory that takes it. A failure leaves nothing charged. */
  static SpillFile write(MemoryBuffer source, Cuda.Stream stream, SpillFolders folders) {
    long turn = folders.nextTurn();
    SpillException failure = null;
    for (int attempt = 0; attempt <= folders.count(); attempt++) {
      // Disks that others have filled may still have room in our own holes, or in what was freed just now.
      boolean isLastResort = attempt == folders.count();
      if (isLastResort) {
        folders.space.awaitTrimming();
      }
      SpillFile file = new SpillFile(source.getLength(), folders, folders.directoryOf(turn + attempt), isLastResort);
      try {
        file.fill(source, stream);
        return file;
      } catch (SpillException e) {
        if (failure != null) {
          e.addSuppressed(failure);
        }
        failure = e;
      }
    }
    throw failure;
  }

  /** Copies a range into a host or device buffer. If this throws, that part of the target holds nothing of use. */
  void read(long offset, MemoryBuffer target, long targetOffset, long count, Cuda.Stream stream) {
    long start = offset / PAGE * PAGE;
    long end = count == 0 ? start : Math.min(length, (offset + count + PAGE - 1) / PAGE * PAGE);
    try (HostMemoryBuffer staging = stagingFor(end - start)) {
      for (long at = start; at < end; at += STEP) {
        Deadline.requireWanted();
        int size = (int) Math.min(STEP, end - at);
        readStep(at, staging, size);
        long from = Math.max(at, offset);
        long to = Math.min(at + size, offset + count);
        target.copyFromMemoryBuffer(targetOffset + from - offset, staging, from - at, to - from, stream);
      }
    }
  }

  /** Needs no heap and does no I/O. No read may be under way. */
  void delete() {
    folders.space.free(extents);
  }

  private void readStep(long at, HostMemoryBuffer staging, int size) {
    transfer(at, staging, 0, size, this::readExtent);
    if (folders.cipher != null) {
      folders.cipher.apply(nonce, at, staging.asByteBuffer(0, size), staging.asByteBuffer(0, size));
    }
    for (int page = 0; page < size; page += PAGE) {
      if (checksumOf(staging, page, size - page) != checksums[(int) ((at + page) / PAGE)]) {
        throw damaged(extentAt(at + page).segment.file,
            "the checksum of a buffer's bytes from " + (at + page) + " is wrong");
      }
    }
  }

  private void readExtent(UnlinkedFile file, ByteBuffer target, long position) {
    try {
      file.read(target, position);
    } catch (EOFException e) {
      throw damaged(file, "it ends early");
    } catch (IOException e) {
      throw new SpillException("Could not read the spill file " + file + ": " + e, e);
    }
  }

  private void fill(MemoryBuffer source, Cuda.Stream stream) {
    boolean onHost = source instanceof HostMemoryBuffer;
    boolean isWritten = false;
    try {
      try (HostMemoryBuffer staging = onHost && folders.cipher == null ? null : stagingFor(length)) {
        for (long at = 0; at < length; at += STEP) {
          Deadline.requireWanted();
          int size = (int) Math.min(STEP, length - at);
          if (!onHost) {
            staging.copyFromMemoryBuffer(0, source, at, size, stream);
          }
          writeStep(at, onHost ? (HostMemoryBuffer) source : staging, onHost ? at : 0, size, staging);
        }
      }
      isWritten = true;
    } finally {
      folders.space.endWrite(extents);
      if (!isWritten) {
        delete();
      }
    }
  }

  private void writeStep(long at, HostMemoryBuffer plain, long from, int size, HostMemoryBuffer staging) {
    for (int page = 0; page < size; page += PAGE) {
      checksums[(int) ((at + page) / PAGE)] = checksumOf(plain, from + page, size - page);
    }
    if (folders.cipher == null) {
      transfer(at, plain, from, size, this::writeExtent);
    } else {
      folders.cipher.apply(nonce, at, plain.asByteBuffer(from, size), staging.asByteBuffer(0, size));
      transfer(at, staging, 0, size, this::writeExtent);
    }
  }

  private void writeExtent(UnlinkedFile file, ByteBuffer source, long position) {
    try {
      file.open();
      file.write(source, position);
    } catch (IOException e) {
      throw new SpillException("Could not spill " + length + " bytes to " + file + ": " + e, e);
    }
  }

  /** Pairs the memory with each extent that holds a part of the buffer's bytes from {@code at}. */
  private void transfer(long at, HostMemoryBuffer memory, long from, int size, Transfer transfer) {
    for (int done = 0; done < size; ) {
      Extent extent = extentAt(at + done);
      long skipped = at + done - (long) extent.offset * DiskSpace.BLOCK;
      int count = (int) Math.min(size - done, (long) extent.blocks * DiskSpace.BLOCK - skipped);
      transfer.run(extent.segment.file, memory.asByteBuffer(from + done, count),
          (long) extent.start * DiskSpace.BLOCK + skipped);
      done += count;
    }
  }

  private Extent extentAt(long at) {
    int low = 0;
    for (int high = extents.size(); high - low > 1; ) {
      int middle = (low + high) >>> 1;
      if (extents.get(middle).offset <= at / DiskSpace.BLOCK) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return extents.get(low);
  }

  private static int checksumOf(HostMemoryBuffer bytes, long page, int left) {
    CRC32 checksum = new CRC32();
    checksum.update(bytes.asByteBuffer(page, Math.min(PAGE, left)));
    return (int) checksum.getValue();
  }

  private static HostMemoryBuffer stagingFor(long length) {
    return Mover.allocateHost(Math.min(STEP, length));
  }

  private static SpillException damaged(UnlinkedFile file, String finding) {
    return new SpillException("The spill file " + file + " is damaged: " + finding, null);
  }

  private interface Transfer {
    void run(UnlinkedFile file, ByteBuffer memory, long position);
  }
}
