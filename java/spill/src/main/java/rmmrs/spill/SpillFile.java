package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.zip.CRC32;

/** A buffer's bytes on disk. The file has no header: its length and checksums stay here, out of reach of damage. */
final class SpillFile {
  private static final int BLOCK = 4 << 20;
  /** Each has a checksum, so that reading a range reads little else. */
  private static final int PAGE = 64 << 10;

  private final Path path;
  private final long number;
  private final long length;
  private final int[] checksums;
  /** Null unless it is encrypted. */
  private final SpillCipher cipher;

  private SpillFile(Path path, long number, long length, SpillCipher cipher) {
    this.path = path;
    this.number = number;
    this.length = length;
    this.cipher = cipher;
    checksums = new int[Math.toIntExact((length + PAGE - 1) / PAGE)];
  }

  /** Writes a host or device buffer to the first folder that takes it. A failure leaves no file. */
  static SpillFile write(MemoryBuffer source, Cuda.Stream stream, SpillFolders folders) {
    long number = folders.nextNumber();
    SpillException failure = null;
    for (int skipped = 0; skipped < folders.count(); skipped++) {
      try {
        SpillFile file = new SpillFile(folders.pathOf(number, skipped), number, source.getLength(), folders.cipher);
        file.fill(source, stream, folders);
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
    try (FileChannel in = FileChannel.open(path); HostMemoryBuffer staging = stagingFor(end - start)) {
      if (in.size() != length) {
        throw damaged("it has " + in.size() + " bytes instead of " + length);
      }
      for (long at = start; at < end; at += BLOCK) {
        int size = (int) Math.min(BLOCK, end - at);
        readBlock(in, at, staging, size);
        long from = Math.max(at, offset);
        long to = Math.min(at + size, offset + count);
        target.copyFromMemoryBuffer(targetOffset + from - offset, staging, from - at, to - from, stream);
      }
    } catch (IOException e) {
      Deadline.requireWanted();
      throw new SpillException("Could not read the spill file " + path + ": " + e, e);
    }
  }

  void delete() {
    SpillFolders.delete(path);
  }

  private void readBlock(FileChannel in, long at, HostMemoryBuffer staging, int size) throws IOException {
    for (ByteBuffer block = staging.asByteBuffer(0, size); block.hasRemaining(); ) {
      if (in.read(block, at + block.position()) < 0) {
        throw damaged("it ends early");
      }
    }
    if (cipher != null) {
      cipher.apply(number, at, staging.asByteBuffer(0, size), staging.asByteBuffer(0, size));
    }
    for (int page = 0; page < size; page += PAGE) {
      if (checksumOf(staging, page, size - page) != checksums[(int) ((at + page) / PAGE)]) {
        throw damaged("the checksum of the bytes from " + (at + page) + " is wrong");
      }
    }
  }

  private void fill(MemoryBuffer source, Cuda.Stream stream, SpillFolders folders) {
    boolean onHost = source instanceof HostMemoryBuffer;
    boolean isWritten = false;
    try {
      try (FileChannel out = folders.create(path);
          HostMemoryBuffer staging = onHost && cipher == null ? null : stagingFor(length)) {
        for (long at = 0; at < length; at += BLOCK) {
          int size = (int) Math.min(BLOCK, length - at);
          if (!onHost) {
            staging.copyFromMemoryBuffer(0, source, at, size, stream);
          }
          writeBlock(out, at, onHost ? (HostMemoryBuffer) source : staging, onHost ? at : 0, size, staging);
        }
      }
      isWritten = true;
    } catch (IOException e) {
      Deadline.requireWanted();
      throw new SpillException("Could not spill " + length + " bytes to " + path + ": " + e, e);
    } finally {
      if (!isWritten) {
        delete();
      }
    }
  }

  private void writeBlock(FileChannel out, long at, HostMemoryBuffer plain, long from, int size,
      HostMemoryBuffer staging) throws IOException {
    for (int page = 0; page < size; page += PAGE) {
      checksums[(int) ((at + page) / PAGE)] = checksumOf(plain, from + page, size - page);
    }
    ByteBuffer block = plain.asByteBuffer(from, size);
    if (cipher != null) {
      cipher.apply(number, at, block, staging.asByteBuffer(0, size));
      block = staging.asByteBuffer(0, size);
    }
    while (block.hasRemaining()) {
      out.write(block);
    }
  }

  private static int checksumOf(HostMemoryBuffer bytes, long page, int left) {
    CRC32 checksum = new CRC32();
    checksum.update(bytes.asByteBuffer(page, Math.min(PAGE, left)));
    return (int) checksum.getValue();
  }

  private static HostMemoryBuffer stagingFor(long length) {
    return Mover.allocateHost(Math.min(BLOCK, length));
  }

  private SpillException damaged(String finding) {
    return new SpillException("The spill file " + path + " is damaged: " + finding, null);
  }
}
