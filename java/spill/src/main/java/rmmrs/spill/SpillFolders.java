package rmmrs.spill;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/** A private folder under each directory that the user gave. They go when the store closes or the JVM exits. */
final class SpillFolders implements AutoCloseable {
  /** Null unless the files are encrypted. */
  final SpillCipher cipher;
  private final List<Path> folders = new ArrayList<>();
  private final AtomicLong files = new AtomicLong();
  private final Thread exitHook = new Thread(this::remove, "rmm-spill-removal");
  private boolean removed;

  SpillFolders(List<Path> directories, boolean encrypts) {
    cipher = encrypts ? new SpillCipher() : null;
    try {
      directories.forEach(directory -> folders.add(makeFolderIn(directory.toAbsolutePath())));
      Runtime.getRuntime().addShutdownHook(exitHook);
    } catch (SpillException | IllegalStateException e) {
      remove();
      throw e;
    }
  }

  /** No two files get the same. */
  long nextNumber() {
    return files.getAndIncrement();
  }

  int count() {
    return folders.size();
  }

  /**
   * Names a file in one of the folders, which take turns with the number. A folder that was tidied away is made again
   * under a new name, since anyone could have taken the old one.
   */
  synchronized Path pathOf(long number, int foldersToSkip) {
    int index = (int) ((number + foldersToSkip) % folders.size());
    if (!removed && !Files.isDirectory(folders.get(index))) {
      folders.set(index, makeFolderIn(folders.get(index).getParent()));
    }
    return folders.get(index).resolve(number + ".spill");
  }

  /** Synchronized, so that no file appears behind {@link #remove}. */
  synchronized FileChannel create(Path file) throws IOException {
    if (removed) {
      throw new IOException("the spill folders have been removed");
    }
    return FileChannel.open(file, EnumSet.of(StandardOpenOption.CREATE_NEW, StandardOpenOption.WRITE),
        PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rw-------")));
  }

  static void delete(Path path) {
    try {
      Files.deleteIfExists(path);
    } catch (IOException e) {
      LoggerFactory.getLogger(SpillStore.class).warn("Could not delete {}", path, e);
    }
  }

  @Override
  public void close() {
    remove();
    try {
      Runtime.getRuntime().removeShutdownHook(exitHook);
    } catch (IllegalStateException exiting) {
      LoggerFactory.getLogger(SpillStore.class).debug("The spill store is closed while the JVM exits", exiting);
    }
  }

  /** It has mode 700. */
  private static Path makeFolderIn(Path directory) {
    try {
      return Files.createTempDirectory(
          Files.isDirectory(directory) ? directory : Files.createDirectories(directory), "rmm-spill-");
    } catch (IOException e) {
      throw new SpillException("Cannot make a spill folder under " + directory + ": " + e, e);
    }
  }

  private synchronized void remove() {
    removed = true;
    for (Path folder : folders) {
      try (Stream<Path> left = Files.exists(folder) ? Files.list(folder) : Stream.empty()) {
        left.forEach(SpillFolders::delete);
      } catch (IOException e) {
        LoggerFactory.getLogger(SpillStore.class).warn("Could not list {}", folder, e);
      }
      delete(folder);
    }
  }
}
