package rmmrs.internal;

/** One buffer's share of the live bytes, at one moment. */
public final class Holding {
  /** What keeps the bytes on the device. */
  public enum Use { PLAIN, PINNED, SPILLABLE }

  /** The id of the buffer, which grows with each that a thread makes. */
  public final long id;
  /** The id of the buffer that owns the memory. For a pin, that is another. */
  public final long block;
  public final long bytes;
  public final Use use;
  /** Null outside any task. */
  public final String task;
  /** Null unless it was captured. */
  public final CallSite site;
  /** Tells the buffers of one thread from those of another. Null if call sites were off, so that none is estimated. */
  public final Object thread;

  /** Takes the values of the fields. */
  public Holding(long id, long block, long bytes, Use use, String task, CallSite site, Object thread) {
    this.id = id;
    this.block = block;
    this.bytes = bytes;
    this.use = use;
    this.task = task;
    this.site = site;
    this.thread = thread;
  }
}
