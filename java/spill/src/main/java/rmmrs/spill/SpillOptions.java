package rmmrs.spill;

import java.nio.file.Path;
import java.nio.file.Paths;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.function.Supplier;

/** What {@link SpillStore#install} sets up. */
public final class SpillOptions {
  private static final Duration LONGEST_WAIT = Duration.ofDays(365);

  long hostLimit = 1L << 30;
  List<Path> directories = Collections.singletonList(Paths.get(System.getProperty("java.io.tmpdir")));
  OptionalLong diskLimit = OptionalLong.empty();
  long waitNanos = Duration.ofMinutes(1).toNanos();
  boolean encrypts;
  Supplier<?> taskContext;

  /** Starts with 1 GiB of host memory, {@code java.io.tmpdir} and waits of one minute. */
  public SpillOptions() {}

  /** Sets the most host memory that spilled buffers take. It is pinned while the pinned pool has room. */
  public SpillOptions withHostLimit(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("The host limit must not be negative, but is " + bytes);
    }
    hostLimit = bytes;
    return this;
  }

  /** Sets the folders that take spill files in turn. With none, nothing goes to disk. */
  public SpillOptions withDirectories(Path... folders) {
    List<Path> chosen = new ArrayList<>(Arrays.asList(folders));
    chosen.forEach(folder -> Objects.requireNonNull(folder, "A spill folder is null"));
    directories = chosen;
    return this;
  }

  /**
   * Sets the most disk space that spill files take, in all folders together. Each buffer counts as a multiple of 4 KiB.
   * The default is 90% of the space that is usable on the folders' file systems when the store is installed.
   */
  public SpillOptions withDiskLimit(long bytes) {
    if (bytes < 0) {
      throw new IllegalArgumentException("The disk limit must not be negative, but is " + bytes);
    }
    diskLimit = OptionalLong.of(bytes);
    return this;
  }

  /** Encrypts spill files with AES-256, under a key that exists only in this process's memory. */
  public SpillOptions withEncryption(boolean encrypted) {
    encrypts = encrypted;
    return this;
  }

  /**
   * Lets threads follow a framework's own notion of the current task. A task that is opened while {@code context}
   * returns a value is joined by every other thread, for as long as it returns an equal value there. It runs before
   * those threads' allocations, so it should only read a thread-local, and return null outside any task.
   */
  public SpillOptions withTaskContext(Supplier<?> context) {
    taskContext = Objects.requireNonNull(context, "context");
    return this;
  }

  /** Sets how long to wait for a task that shows no sign of life, or for a buffer's queued work. */
  public SpillOptions withWaitLimit(Duration limit) {
    if (limit.isNegative() || limit.isZero() || limit.compareTo(LONGEST_WAIT) > 0) {
      throw new IllegalArgumentException("The wait limit must be positive and at most a year, but is " + limit);
    }
    waitNanos = limit.toNanos();
    return this;
  }
}
