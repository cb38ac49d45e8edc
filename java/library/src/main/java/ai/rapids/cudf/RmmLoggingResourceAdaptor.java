package ai.rapids.cudf;

import java.io.File;
import java.util.Objects;

/**
 * Writes every allocation, failure and free as a row of RMM's CSV log.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmLoggingResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  /** Logs every row at once, to the file that the environment variable {@code RMM_LOG_FILE} names. */
  public RmmLoggingResourceAdaptor(C wrapped) {
    this(wrapped, new Rmm.LogConf(NativeResource.defaultLogFile().getAbsolutePath(), false), true);
  }

  /**
   * Opens the log. A file starts empty, and its folder is made if need be. Another log at that path is kept.
   *
   * @param autoFlush whether each row is written at once, instead of in blocks and on closing
   */
  public RmmLoggingResourceAdaptor(C wrapped, Rmm.LogConf conf, boolean autoFlush) {
    super(wrapped, upstream -> upstream.newLogger(Objects.requireNonNull(conf, "conf").path, conf.toStdout, autoFlush));
  }

  RmmLoggingResourceAdaptor(C wrapped, NativeResource layer) {
    super(wrapped, layer);
  }

  /** Writes out the rows that are buffered. */
  public void flush() {
    layer.flushLogger();
  }

  /** Returns the log file; null for a standard stream, or after {@link RmmLogging} has ended this log. */
  public File getFile() {
    String path = layer.loggerFile();
    return path == null ? null : new File(path);
  }

  @Override
  public String toString() {
    return "LOG(" + wrapped + ")";
  }
}
