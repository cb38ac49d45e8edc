package rmmrs.internal.holders;

import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import rmmrs.internal.sites.CallSite;

/** One buffer's share of the live bytes, at one moment. */
public final class Holding {
  /** The id of the buffer, which grows with each that a thread makes. */
  public long id;
  /** The id of the buffer that owns the memory. For a pin, that is another. */
  public long block;
  public long bytes;
  public Use use;
  /** Null outside any task. */
  public String task;
  /** Null unless it was captured. */
  public CallSite site;
  /** Tells the buffers of one thread from those of another. Null if call sites were off, so that none is estimated. */
  public Object thread;

  /** Holdings that can be gone through more than once. To need no heap, it may show one object again and again. */
  public interface Walk {
    void forEach(Consumer<Holding> action);
  }

  /** Takes the values of the fields, and returns this. */
  public Holding set(long id, long block, long bytes, Use use, String task, CallSite site, Object thread) {
    this.id = id;
    this.block = block;
    this.bytes = bytes;
    this.use = use;
    this.task = task;
    this.site = site;
    this.thread = thread;
    return this;
  }

  /** Lists each block once. A pinned one is held by whoever pinned it first. */
  public static List<Holding> oncePerBlock(Stream<Holding> holdings) {
    return new ArrayList<>(holdings.collect(Collectors.toMap(it -> it.block, it -> it, Holding::firstPin)).values());
  }

  private static Holding firstPin(Holding known, Holding other) {
    return other.use == Use.PINNED && (known.use != Use.PINNED || other.id < known.id) ? other : known;
  }
}
