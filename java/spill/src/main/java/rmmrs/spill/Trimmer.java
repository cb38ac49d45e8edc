package rmmrs.spill;

import java.io.IOException;
import org.slf4j.LoggerFactory;

/**
 * Gives the free ends of segments back to the file system, and closes empty ones. It has its own thread, since the
 * last small buffer of a segment may free gigabytes, which takes the kernel seconds.
 */
final class Trimmer implements Runnable {
  private final DiskSpace space;

  private Trimmer(DiskSpace space) {
    this.space = space;
  }

  /** It ends when the space is closed. */
  static void start(DiskSpace space) {
    Thread thread = new Thread(new Trimmer(space), "rmm-spill-trimmer");
    thread.setDaemon(true);
    thread.start();
  }

  @Override
  public void run() {
    while (true) {
      try {
        Segment segment = space.beginTrim();
        if (segment == null) {
          return;
        }
        trim(segment);
      } catch (InterruptedException | RuntimeException | OutOfMemoryError survived) {
        // Nobody else would give space back, and a full heap leaves no way to log.
      }
    }
  }

  private void trim(Segment segment) {
    boolean hasSucceeded = false;
    try {
      if (segment.length == 0) {
        // Whatever happens, it cannot be used again.
        hasSucceeded = true;
        segment.file.close();
      } else {
        segment.file.truncate((long) segment.length * DiskSpace.BLOCK);
        hasSucceeded = true;
      }
    } catch (IOException e) {
      if (!space.isClosed()) {
        LoggerFactory.getLogger(SpillStore.class).warn("Could not truncate the spill file {}", segment.file, e);
      }
    } finally {
      space.endTrim(hasSucceeded);
    }
  }
}
