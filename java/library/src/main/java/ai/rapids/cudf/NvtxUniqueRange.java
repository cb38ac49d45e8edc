package ai.rapids.cudf;

/** Like {@link NvtxRange}, but it may overlap others and be closed on any thread. */
public class NvtxUniqueRange implements AutoCloseable {
  private final long range;
  private boolean closed;

  /** Opens a range. */
  public NvtxUniqueRange(String name, NvtxColor color) {
    this(name, color.colorBits);
  }

  /** Opens a range with a colour in ARGB. */
  public NvtxUniqueRange(String name, int colorBits) {
    range = NativeNvtx.isEnabled() ? NativeNvtx.start(String.valueOf(name), colorBits) : 0;
  }

  /**
   * Ends the range.
   *
   * @throws IllegalStateException if it has ended already
   */
  @Override
  public synchronized void close() {
    if (closed) {
      throw new IllegalStateException("Cannot call close on an already closed NvtxUniqueRange");
    }
    closed = true;
    if (NativeNvtx.isEnabled()) {
      NativeNvtx.end(range);
    }
  }
}
