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
    enable(fileFromEnvironment());
  }

  /**
   * Starts one log for each device, in place of any that it has. For {@code rmm.csv}, that of device 0 is
   * {@code rmm.dev0.csv}. It shows the frees of buffers that are open already, but not their allocations.
   *
   * @throws RmmException if no device has a resource
   */
  public static void enable(File file) {
    Objects.requireNonNull(file, "file");
    CurrentResource.exclusively(() -> {
      if (CurrentResource.all().isEmpty()) {
        throw new RmmException("RMM has not been initialized");
      }
      CurrentResource.all().forEach((device, current) -> {
        current.tracker.logTo(fileFor(file, device));
        stopAdaptors(current);
      });
      return null;
    });
  }

  /** Ends every device's logs, those from {@link Rmm#initialize} and from logging adaptors included. */
  public static void disable() {
    CurrentResource.exclusively(() -> {
      CurrentResource.all().values().forEach(current -> {
        current.tracker.logTo(null);
        stopAdaptors(current);
      });
      return null;
    });
  }

  /** Returns the file that each device is logging to, for those that are. */
  public static Map<Integer, File> getFiles() {
    Map<Integer, File> files = new TreeMap<>();
    CurrentResource.all().forEach((device, current) -> {
      RmmLoggingResourceAdaptor<?> adaptor = ResourceChains.find(current.resource, RmmLoggingResourceAdaptor.class);
      File file = current.tracker.logFile != null || adaptor == null ? current.tracker.logFile : adaptor.getFile();
      if (file != null) {
        files.put(device, file);
      }
    });
    return files;
  }

  static File fileFromEnvironment() {
    String name = Settings.logFileName();
    if (name == null || name.isEmpty()) {
      throw new IllegalArgumentException("No log file was given, and RMM_LOG_FILE is not set");
    }
    return new File(name);
  }

  static File fileFor(File file, int device) {
    String name = file.getName();
    int dot = name.lastIndexOf('.') > 0 ? name.lastIndexOf('.') : name.length();
    return new File(file.getAbsoluteFile().getParentFile(),
        name.substring(0, dot) + ".dev" + device + name.substring(dot));
  }

  private static void stopAdaptors(CurrentResource current) {
    for (RmmDeviceMemoryResource layer = current.resource; layer != null; layer = ResourceChains.inner(layer)) {
      if (layer instanceof RmmLoggingResourceAdaptor) {
        ((RmmLoggingResourceAdaptor<?>) layer).stop();
      }
    }
  }
}
