package ai.rapids.cudf;

import java.io.File;
import java.io.FileNotFoundException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.channels.FileChannel.MapMode;

/** Maps files as host buffers. */
final class MappedFiles {
  private MappedFiles() {}

  static HostMemoryBuffer map(File path, MapMode mode, long offset, long length) throws IOException {
    if (mode != MapMode.READ_ONLY && mode != MapMode.READ_WRITE) {
      throw new UnsupportedOperationException("The mode must be READ_ONLY or READ_WRITE, not " + mode);
    }
    if (offset < 0 || length < 0 || offset + length < 0) {
      throw new IllegalArgumentException("Cannot map " + length + " bytes at offset " + offset);
    }
    boolean writable = mode == MapMode.READ_WRITE;
    ensureLength(path, offset + length, writable);
    if (length == 0) {
      return HostMemoryBuffer.allocateRaw(0);
    }
    NativeLibrary.load();
    try {
      long mapping = HostMemory.map(path.getAbsolutePath(), writable, offset, length);
      ActionCleaner unmap = new ActionCleaner("mapped host buffer", () -> HostMemory.unmap(mapping));
      return new HostMemoryBuffer(HostMemory.addressOf(mapping), length, unmap, !writable);
    } catch (CudfException e) {
      throw new IOException(e.getMessage(), e);
    }
  }

  /** Touching a mapped page past the end of its file would kill the process. */
  private static void ensureLength(File path, long end, boolean writable) throws IOException {
    if (!path.exists()) {
      throw new FileNotFoundException(path + " does not exist");
    }
    try (RandomAccessFile file = new RandomAccessFile(path, writable ? "rw" : "r")) {
      if (file.length() < end && !writable) {
        throw new IOException("Cannot map up to byte " + end + " of " + path + ", which has " + file.length());
      } else if (file.length() < end) {
        file.setLength(end);
      }
    }
  }
}
