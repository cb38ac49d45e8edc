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
    super(wrapped, NativeResource.of(wrapped).adapt(
        (owner, upstream) -> NativeToolbox.newFailureCallback(owner, upstream, new FailuresOnly(callback))));
  }

  @Override
  public String toString() {
    return "FAILURE_CALLBACK(" + wrapped + ")";
  }

  private static final class FailuresOnly implements RmmEventHandler {
    private final Callback callback;

    FailuresOnly(Callback callback) {
      this.callback = Objects.requireNonNull(callback, "callback");
    }

    @Override
    public boolean onAllocFailure(long sizeRequested, int retryCount) {
      return callback.onAllocFailure(sizeRequested, retryCount);
    }

    @Override
    public long[] getAllocThresholds() {
      return null;
    }

    @Override
    public long[] getDeallocThresholds() {
      return null;
    }

    @Override
    public void onAllocThreshold(long totalAllocSize) {}

    @Override
    public void onDeallocThreshold(long totalAllocSize) {}
  }
}
