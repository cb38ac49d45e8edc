package ai.rapids.cudf;

/**
 * A resource over another one, which it owns.
 *
 * @param <C> the type of the wrapped resource
 */
public abstract class RmmWrappingDeviceMemoryResource<C extends RmmDeviceMemoryResource>
    implements RmmDeviceMemoryResource {
  /** Null once closed or released. */
  protected C wrapped;

  /** Takes ownership of a resource. */
  public RmmWrappingDeviceMemoryResource(C wrapped) {
    this.wrapped = wrapped;
  }

  /** Returns the wrapped resource, which stays this one's; null once closed or released. */
  public C getWrapped() {
    return wrapped;
  }

  /** Closes this layer alone, and returns the wrapped resource, which is then the caller's to close. */
  public C releaseWrapped() {
    C released = takeWrapped();
    close();
    return released;
  }

  /** Closes this layer and the wrapped resource. */
  @Override
  public void close() {
    C owned = takeWrapped();
    if (owned != null) {
      owned.close();
    }
  }

  private synchronized C takeWrapped() {
    C taken = wrapped;
    wrapped = null;
    return taken;
  }
}
