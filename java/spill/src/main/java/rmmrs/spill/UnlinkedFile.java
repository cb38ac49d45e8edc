package rmmrs.spill;

import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.AsynchronousFileChannel;
import java.nio.channels.ClosedChannelException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.AbstractExecutorService;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import org.slf4j.LoggerFactory;

/**
 * A file that loses its name as soon as it is open, so that the kernel frees it however the process ends. It is not a
 * {@code FileChannel}, which one thread's interrupt would close, and so destroy, for all.
 */
final class UnlinkedFile {
  final Path directory;
  private volatile Path path;
  /** Null until it is opened. */
  private volatile AsynchronousFileChannel channel;
  private boolean isClosed;

  UnlinkedFile(Path directory) {
    this.directory = directory;
    path = directory;
  }

  /** Creates the file unless that has been done, and its directory if that is missing. */
  synchronized void open() throws IOException {
    if (isClosed) {
      throw new ClosedChannelException();
    } else if (channel != null) {
      return;
    }
    if (!Files.isDirectory(directory)) {
      Files.createDirectories(directory);
    }
    path = directory.resolve("rmm-spill-" + UUID.randomUUID());
    AsynchronousFileChannel opened = AsynchronousFileChannel.open(path,
        EnumSet.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.READ, StandardOpenOption.WRITE), new SameThread(),
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
    try {
      Files.deleteIfExists(path);
      channel = opened;
    } finally {
      if (channel == null) {
        opened.close();
      }
    }
  }

  void write(ByteBuffer source, long position) throws IOException {
    for (long at = position; source.hasRemaining(); ) {
      at += resultOf(channel.write(source, at));
    }
  }

  void read(ByteBuffer target, long position) throws IOException {
    for (long at = position; target.hasRemaining(); ) {
      int count = resultOf(channel.read(target, at));
      if (count < 0) {
        throw new EOFException();
      }
      at += count;
    }
  }

  void truncate(long length) throws IOException {
    if (channel != null) {
      channel.truncate(length);
    }
  }

  synchronized void close() {
    isClosed = true;
    try {
      if (channel != null) {
        channel.close();
      }
    } catch (IOException e) {
      LoggerFactory.getLogger(SpillStore.class).warn("Could not close the spill file {}", path, e);
    }
  }

  /** The name that it had, which {@code lsof} still shows. */
  @Override
  public String toString() {
    return path.toString();
  }

  private static int resultOf(Future<Integer> finished) throws IOException {
    try {
      return finished.get();
    } catch (ExecutionException e) {
      throw e.getCause() instanceof IOException ? (IOException) e.getCause() : new IOException(e.getCause());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new IOException(e);
    }
  }

  /** Makes the channel's calls synchronous. */
  private static final class SameThread extends AbstractExecutorService {
    @Override
    public void execute(Runnable call) {
      call.run();
    }

    @Override
    public void shutdown() {}

    @Override
    public List<Runnable> shutdownNow() {
      return Collections.emptyList();
    }

    @Override
    public boolean isShutdown() {
      return false;
    }

    @Override
    public boolean isTerminated() {
      return false;
    }

    @Override
    public boolean awaitTermination(long timeout, TimeUnit unit) {
      return false;
    }
  }
}
