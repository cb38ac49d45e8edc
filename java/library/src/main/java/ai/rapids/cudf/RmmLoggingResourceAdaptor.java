package ai.rapids.cudf;

import java.util.Objects;

/**
 * Writes every allocation, failure and free as a row of RMM's CSV log.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmLoggingResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  /**
   * Opens the log. A file is truncated, and its folder is made if need be.
   *
   * @param autoFlush whether each row is written at once, instead of in blocks and on closing
   */
  public RmmLoggingResourceAdaptor(C wrapped, Rmm.LogConf conf, boolean autoFlush) {
    super(wrapped, NativeResource.of(wrapped).logged(Objects.requireNonNull(conf, "conf"), autoFlush));
  }

  @Override
  public String toString() {
    return "LOG(" + wrapped + ")";
  }
}
