package rmmrs.internal.holders;

import java.util.Collections;
import java.util.concurrent.Executor;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.function.LongSupplier;
import rmmrs.internal.holders.HeldMemory.Census;

/**
 * What was live near the peak of one tracker. A thread that has captured a call site takes a census if the live bytes
 * are a little above those of the last. The cleaner's thread adds it up, so that no allocation waits for that.
 */
public final class PeakHolders {
  /** A new census needs the live bytes to have risen by one part in this many. */
  private static final int PARTS = 32;
  /** Reading the live bytes slows every thread, so while the peak stands still it is done this rarely. */
  private static final long POLL_NANOS = TimeUnit.MILLISECONDS.toNanos(10);

  final LongSupplier liveBytes;
  /** Of all buffers so far whose call site was captured, as that of a large one nearly always is. */
  final LongAdder capturedBytes = new LongAdder();
  private final LongSupplier peakBytes;
  private final HeldMemory memory;
  private final Executor cleanersThread;
  private volatile long threshold;
  private volatile long peakAtPoll;
  private volatile long polledAt;

  // Guarded by this.
  private Census unread;
  private Holders highest;

  public PeakHolders(LongSupplier liveBytes, LongSupplier peakBytes, HeldMemory memory, Executor cleanersThread) {
    this.memory = memory;
    this.cleanersThread = cleanersThread;
    this.liveBytes = liveBytes;
    this.peakBytes = peakBytes;
  }

  public void onCapture(long size) {
    capturedBytes.add(size);
    long peak = peakBytes.getAsLong();
    long now = System.nanoTime();
    if (peak < threshold || peak == peakAtPoll && now - polledAt < POLL_NANOS) {
      return;
    }
    peakAtPoll = peak;
    polledAt = now;
    synchronized (this) {
      long live = liveBytes.getAsLong();
      if (live >= threshold) {
        threshold = live + live / PARTS + 1;
        boolean isQueued = unread != null;
        unread = memory.takeCensus(false);
        if (!isQueued) {
          cleanersThread.execute(this::readAll);
        }
      }
    }
  }

  /** Returns the higher of the peak so far and the present, which then counts as the peak. */
  public Holders including(Holders present) {
    readAll();
    return offer(present);
  }

  private void readAll() {
    for (Census census = next(null); census != null; census = next(census)) {
      try {
        offer(census.addUp(Collections.emptyList()));
      } catch (OutOfMemoryError heapFull) {
        // An older census is better than keeping all buffers of this one on a full heap.
        continue;
      }
    }
  }

  /** A census stays until it has been read, so that a second reader never misses it. */
  private synchronized Census next(Census read) {
    unread = unread == read ? null : unread;
    return unread;
  }

  synchronized Holders offer(Holders holders) {
    highest = highest == null || holders.bytes() > highest.bytes() ? holders : highest;
    return highest;
  }
}
