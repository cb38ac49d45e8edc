package ai.rapids.cudf;

import java.util.Objects;

/**
 * Calls an {@link RmmEventHandler}.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmEventHandlerResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  private final RmmEventHandler handler;
  private final boolean debug;

  /**
   * Installs a handler, and reads its thresholds.
   *
   * @param tracker whose total the thresholds apply to: {@code wrapped} or a layer under it
   * @param debug whether the handler hears of every allocation and free
   */
  public RmmEventHandlerResourceAdaptor(
      C wrapped, RmmTrackingResourceAdaptor<?> tracker, RmmEventHandler handler, boolean debug) {
    this(wrapped, tracker, Objects.requireNonNull(handler, "handler"), handler.getAllocThresholds(),
        handler.getDeallocThresholds(), debug, NativeResource.USERS_OWN);
  }

  RmmEventHandlerResourceAdaptor(C wrapped, RmmTrackingResourceAdaptor<?> tracker, RmmEventHandler handler,
      long[] rise, long[] fall, boolean debug, int owner) {
    super(wrapped,
        upstream -> upstream.newEventAdaptor(NativeResource.of(tracker), handler, rise, fall, debug, owner));
    this.handler = handler;
    this.debug = debug;
  }

  /** Returns the handler that it was made with. */
  public RmmEventHandler getEventHandler() {
    return handler;
  }

  @Override
  public String toString() {
    return "EVENT(" + wrapped + ", " + debug + ")";
  }
}
