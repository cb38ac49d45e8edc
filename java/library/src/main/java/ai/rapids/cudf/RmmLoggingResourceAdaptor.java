package ai.rapids.cudf;

import java.io.File;
import java.util.Objects;

/**
 * Writes every allocation, failure and free as a row of RMM's CSV log.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmLoggingResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  private volatile File file;

  /** Logs every row at once, to the file that the environment variable {@code RMM_LOG_FILE} names. */
  public RmmLoggingResourceAdaptor(C wrapped) {
    this(wrapped, Rmm.logTo(RmmLogging.fileFromEnvironment()), true);
  }

  /**
   * Opens the log. A file is truncated, and its folder is made if need be.
   *
   * @param autoFlush whether each row is written at once, instead of in blocks and on closing
   */
  public RmmLoggingResourceAdaptor(C wrapped, Rmm.LogConf conf, boolean autoFlush) {
    super(wrapped, NativeResource.of(wrapped).logged(Objects.requireNonNull(conf, "conf"), autoFlush));
    file = conf.file == null ? null : conf.file.getAbsoluteFile();
  }

  /** Writes out the rows that are buffered. */
  public void flush() {
    NativeToolbox.flushLog(layer, layer.pointer);
  }

  /** Returns the log file; null for a standard stream, or after {@link RmmLogging} has ended this log. */
  public File getFile() {
    return file;
  }

  void stop() {
    NativeToolbox.switchLog(layer, layer.pointer, null);
    file = null;
  }

  @Override
  public String toString() {
    return "LOG(" + wrapped + ")";
  }
}
