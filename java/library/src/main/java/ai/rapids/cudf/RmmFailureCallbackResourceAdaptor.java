package ai.rapids.cudf;

import java.util.Objects;

/**
 * Asks a function whether to try again when the wrapped resource runs out of memory.
 *
 * @param <C> the type of the wrapped resource
 */
public class RmmFailureCallbackResourceAdaptor<C extends RmmDeviceMemoryResource> extends NativeWrapper<C> {
  /** Runs like {@link RmmEventHandler#onAllocFailure(long, int)}. */
  @FunctionalInterface
  public interface Callback {
    /** Returns true to try again, usually after freeing something. */
    boolean onAllocFailure(long sizeRequested, int retryCount);
  }

  /** Creates the adaptor. */
  public RmmFailureCallbackResourceAdaptor(C wrapped, Callback callback) {
    this(wrapped, callback, NativeResource.USERS_OWN);
  }

  RmmFailureCallbackResourceAdaptor(C wrapped, Callback callback, int owner) {
    super(wrapped, upstream -> upstream.newEventAdaptor(null, asHandler(callback), null, null, false, owner));
  }

  @Override
  public String toString() {
    return "FAILURE_CALLBACK(" + wrapped + ")";
  }

  private static RmmEventHandler asHandler(Callback callback) {
    Objects.requireNonNull(callback, "callback");
    return new RmmEventHandler() {
      @Override
      public boolean onAllocFailure(long sizeRequested, int retryCount) {
        return callback.onAllocFailure(sizeRequested, retryCount);
      }
    };
  }
}
