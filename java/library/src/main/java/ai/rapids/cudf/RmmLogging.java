package ai.rapids.cudf;

import java.io.File;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** Turns the allocation log of every device that has a resource on and off, while buffers are open. */
public final class RmmLogging {
  private RmmLogging() {}

  /**
   * Logs to the file that the environment variable {@code RMM_LOG_FILE} names; see {@link #enable(File)}.
   *
   * @throws IllegalArgumentException if that is not set
   */
  public static void enable() {
    enable(NativeResource.defaultLogFile());
  }

  /**
   * Starts one log for each device, in place of any that it has. For {@code rmm.csv}, that of device 0 is
   * {@code rmm.dev0.csv}. It shows the frees of buffers that are open already, but not their allocations.
   *
   * @throws RmmException if no device has a resource
   */
  public static void enable(File file) {
    String path = Objects.requireNonNull(file, "file").getAbsolutePath();
    CurrentResource.runExclusively(() -> {
      if (CurrentResource.all().isEmpty()) {
        throw new RmmException("RMM has not been initialized");
      }
      CurrentResource.all().values().forEach(current -> current.entry.setChainLog(path));
    });
  }

  /** Ends every device's logs, those from {@link Rmm#initialize} and from logging adaptors included. */
  public static void disable() {
    CurrentResource.runExclusively(() -> CurrentResource.all().values().forEach(each -> each.entry.setChainLog(null)));
  }

  /** Returns the file that each device is logging to, for those that are. */
  public static Map<Integer, File> getFiles() {
    Map<Integer, File> files = new TreeMap<>();
    CurrentResource.all().forEach((device, current) -> {
      String path = current.entry.chainLogFile();
      if (path != null) {
        files.put(device, new File(path));
      }
    });
    return files;
  }
}
