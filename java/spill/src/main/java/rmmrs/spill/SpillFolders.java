package rmmrs.spill;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.ArrayList;
import java.util.Collections;
import java.util.EnumSet;
import java.util.List;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.slf4j.LoggerFactory;

/** A private folder under each directory that the user gave. They go when the store closes or the JVM exits. */
final class SpillFolders implements AutoCloseable {
  private final List<Path> folders = new ArrayList<>();
  private final AtomicLong files = new AtomicLong();
  private final Thread exitHook = new Thread(this::remove, "rmm-spill-removal");
  private boolean removed;

  SpillFolders(List<Path> directories) {
    for (Path directory : directories) {
      try {
        // Made with mode 700.
        folders.add(Files.createTempDirectory(
            Files.isDirectory(directory) ? directory : Files.createDirectories(directory), "rmm-spill-"));
      } catch (IOException e) {
        remove();
        throw new SpillException("Cannot make a spill folder under " + directory + ": " + e, e);
      }
    }
    try {
      Runtime.getRuntime().addShutdownHook(exitHook);
    } catch (IllegalStateException exiting) {
      remove();
      throw exiting;
    }
  }

  boolean isEmpty() {
    return folders.isEmpty();
  }

  /** Names a new file in every folder, starting with the one whose turn it is. */
  List<Path> nextCandidates() {
    long number = files.getAndIncrement();
    List<Path> candidates = new ArrayList<>();
    folders.forEach(folder -> candidates.add(folder.resolve(number + ".spill")));
    Collections.rotate(candidates, (int) -(number % folders.size()));
    return candidates;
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
