package rmmrs.spill;

import ai.rapids.cudf.Cuda;
import ai.rapids.cudf.HostMemoryBuffer;
import ai.rapids.cudf.MemoryBuffer;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.zip.CRC32;

/** A buffer's bytes on disk. The file has no header: its length and checksum stay here, out of reach of damage. */
final class SpillFile {
  private static final int BLOCK = 4 << 20;

  private final Path path;
  private final long checksum;

  private SpillFile(Path path, long checksum) {
    this.path = path;
    this.checksum = checksum;
  }

  /** Writes a host or device buffer to the first folder that takes it. A failure leaves no file. */
  static SpillFile write(MemoryBuffer source, Cuda.Stream stream, SpillFolders folders) {
    SpillException failure = null;
    for (Path path : folders.nextCandidates()) {
      boolean written = false;
      try {
        SpillFile file = new SpillFile(path, writeBlocks(source, stream, folders, path));
        written = true;
        return file;
      } catch (IOException e) {
        Deadline.requireWanted();
        SpillException earlier = failure;
        failure = new SpillException("Could not spill " + source.getLength() + " bytes to " + path + ": " + e, e);
        if (earlier != null) {
          failure.addSuppressed(earlier);
        }
      } finally {
        if (!written) {
          SpillFolders.delete(path);
        }
      }
    }
    throw failure;
  }

  /** Fills a device buffer. If this throws, the buffer holds nothing of use. */
  void readInto(MemoryBuffer target, Cuda.Stream stream) {
    long length = target.getLength();
    CRC32 found = new CRC32();
    try (FileChannel in = FileChannel.open(path); HostMemoryBuffer staging = stagingFor(length)) {
      if (in.size() != length) {
        throw damaged("it has " + in.size() + " bytes instead of " + length);
      }
      for (long offset = 0; offset < length; offset += BLOCK) {
        int count = (int) Math.min(BLOCK, length - offset);
        for (ByteBuffer block = staging.asByteBuffer(0, count); block.hasRemaining(); ) {
          if (in.read(block) < 0) {
            throw damaged("it ends early");
          }
        }
        found.update(staging.asByteBuffer(0, count));
        target.copyFromMemoryBuffer(offset, staging, 0, count, stream);
      }
    } catch (IOException e) {
      Deadline.requireWanted();
      throw new SpillException("Could not read the spill file " + path + ": " + e, e);
    }
    if (found.getValue() != checksum) {
      throw damaged("its checksum is wrong");
    }
  }

  void delete() {
    SpillFolders.delete(path);
  }

  private static long writeBlocks(MemoryBuffer source, Cuda.Stream stream, SpillFolders folders, Path path)
      throws IOException {
    long length = source.getLength();
    CRC32 checksum = new CRC32();
    boolean onHost = source instanceof HostMemoryBuffer;
    try (FileChannel out = folders.create(path); HostMemoryBuffer staging = onHost ? null : stagingFor(length)) {
      for (long offset = 0; offset < length; offset += BLOCK) {
        int count = (int) Math.min(BLOCK, length - offset);
        if (!onHost) {
          staging.copyFromMemoryBuffer(0, source, offset, count, stream);
        }
        ByteBuffer block =
            onHost ? ((HostMemoryBuffer) source).asByteBuffer(offset, count) : staging.asByteBuffer(0, count);
        checksum.update(block.duplicate());
        while (block.hasRemaining()) {
          out.write(block);
        }
      }
    }
    return checksum.getValue();
  }

  private static HostMemoryBuffer stagingFor(long length) {
    return Mover.allocateHost(Math.min(BLOCK, length));
  }

  private SpillException damaged(String finding) {
    return new SpillException("The spill file " + path + " is damaged: " + finding, null);
  }
}
