package rmmrs.spill;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** The directories that the user gave, and the space in them. */
final class SpillFolders implements AutoCloseable {
  /** Null unless the files are encrypted. */
  final SpillCipher cipher;
  final DiskSpace space;
  private final List<Path> directories = new ArrayList<>();
  private final AtomicLong turns = new AtomicLong();

  SpillFolders(SpillOptions options) {
    cipher = options.encrypts ? new SpillCipher() : null;
    Map<Object, Long> usableByDevice = new HashMap<>();
    for (Path given : options.directories) {
      Path directory = given.toAbsolutePath();
      UnlinkedFile probe = new UnlinkedFile(directory);
      try {
        probe.open();
        // Unlike a FileStore, this sees through bind mounts.
        usableByDevice.put(Files.getAttribute(directory, "unix:dev"), directory.toFile().getUsableSpace());
      } catch (IOException e) {
        throw new SpillException("Cannot make a spill file under " + directory + ": " + e, e);
      } finally {
        probe.close();
      }
      directories.add(directory);
    }
    // Network file systems report exabytes, which would overflow a long.
    double usable = usableByDevice.values().stream().mapToDouble(Long::doubleValue).sum();
    space = new DiskSpace(options.diskLimit.orElse((long) (0.9 * usable)));
    if (!directories.isEmpty()) {
      Trimmer.start(space);
    }
  }

  int count() {
    return directories.size();
  }

  long nextTurn() {
    return turns.getAndIncrement();
  }

  Path directoryOf(long turn) {
    return directories.get((int) (turn % directories.size()));
  }

  @Override
  public void close() {
    space.close();
  }
}
