package ai.rapids.cudf;

import java.util.ArrayDeque;
import java.util.Deque;
import rmmrs.internal.VirtualThreads;

/**
 * A named span on the calling thread, for profilers. Ranges nest, so each is closed on the thread that opened it,
 * innermost first. They are recorded only with {@code ai.rapids.cudf.nvtx.enabled=true}.
 */
public class NvtxRange implements AutoCloseable {
  /** NVTX keeps a stack for each OS thread, so a virtual thread gets ranges that any thread may end. */
  private static final ThreadLocal<Deque<Long>> VIRTUAL_RANGES = ThreadLocal.withInitial(ArrayDeque::new);

  /** Opens a range. */
  public NvtxRange(String name, NvtxColor color) {
    this(name, color.colorBits);
  }

  /** Opens a range with a colour in ARGB. */
  public NvtxRange(String name, int colorBits) {
    push(name, colorBits);
  }

  /** Opens a range that {@link #popRange()} closes. */
  public static void pushRange(String name, NvtxColor color) {
    push(name, color.colorBits);
  }

  /** Closes the calling thread's innermost range. */
  public static void popRange() {
    if (NativeNvtx.isEnabled()) {
      if (!VirtualThreads.isCurrent()) {
        NativeNvtx.pop();
      } else if (!VIRTUAL_RANGES.get().isEmpty()) {
        NativeNvtx.end(VIRTUAL_RANGES.get().pop());
      }
    }
  }

  @Override
  public void close() {
    popRange();
  }

  private static void push(String name, int colorBits) {
    if (NativeNvtx.isEnabled()) {
      if (VirtualThreads.isCurrent()) {
        VIRTUAL_RANGES.get().push(NativeNvtx.start(String.valueOf(name), colorBits));
      } else {
        NativeNvtx.push(String.valueOf(name), colorBits);
      }
    }
  }
}
