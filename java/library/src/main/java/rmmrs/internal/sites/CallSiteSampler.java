package rmmrs.internal.sites;

import java.util.SplittableRandom;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.LongSupplier;
import rmmrs.internal.Settings;
import rmmrs.internal.leaks.Slots;

/**
 * Decides which of one thread's allocations have their stack captured, which costs as much as a hundred of them.
 *
 * <p>Each capture adds to a <em>debt</em> that time pays off. With little debt, every allocation is captured. Beyond
 * that, bytes are sampled at random, at a distance that doubles as the debt grows. So a real job loses only small
 * buffers, and a hot loop settles where capturing takes under half a percent of its time.
 *
 * <p>At that distance, a pool could be filled between two samples. So a few allocations are also captured whenever the
 * thread's live bytes without a call site have <em>grown</em> by a step, which a loop that frees what it takes never
 * causes. One of them is the next that has the size of such a buffer, in case the loop keeps only one in thousands.
 */
public final class CallSiteSampler {
  public static volatile boolean isOn = !Settings.CALL_SITES.equals("off");
  public static volatile boolean capturesAll = Settings.CALL_SITES.equals("all");

  /** Reading a frame takes about 500 ns, and the rest of a capture as long as 8 frames. */
  private static final long DEBT_PER_FRAME = 250 * 500;
  private static final int FIXED_FRAMES = 8;
  /** All threads together may capture as much as this many, so that a crowd of new threads cannot take over. */
  private static final int THREADS_IN_SHARED_DEBT = 32;
  private static final long DEBT_PER_DOUBLING = TimeUnit.MILLISECONDS.toNanos(250);
  /** Beyond this, not even growth is captured. */
  private static final long MOST_DEBT = TimeUnit.SECONDS.toNanos(12);
  private static final long FIRST_DISTANCE = 32 << 10;
  /** Growth may show at a loop's largest temporary, so a few of this many later allocations are captured too. */
  private static final int WATCHED_AFTER_GROWTH = 64;
  private static final int CAPTURED_AFTER_GROWTH = 4;
  /** How fast an earlier high is forgotten. A loop that fills and empties the pool must not keep passing it. */
  private static final double HALF_LIFE_OF_HIGH = TimeUnit.MILLISECONDS.toNanos(500);
  private static final int CHECKS_PER_CLOCK_READING = 16;

  private static final AtomicLong PROCESS_PAID_AT = new AtomicLong(System.nanoTime());

  // Running totals of the bytes without a call site. They may wrap.
  private static final int ALLOCATED = Slots.PADDING;
  private static final int NEXT_CHECK = ALLOCATED + 1;
  /** Any thread adds to this, without a lock. A lost update only looks like growth. */
  private static final int FREED = NEXT_CHECK + Slots.PADDING;
  private final long[] bytes = new long[FREED + 1 + Slots.PADDING];

  private final LongSupplier sizeOfASurvivor;
  private final LongSupplier clock;
  private final SplittableRandom random;
  private final AtomicLong sharedPaidAt;
  private long paidAt;
  private long lastReading;
  private long nextSample;
  private long high;
  private int checks;
  private int leftToWatch;
  /** The next allocation of this size is captured. */
  private long soughtSize = -1;
  private long newestSource;
  /** Still set at the next check if the heap or the stack had no room for the capture. */
  private boolean isCapturing;

  /** {@code sizeOfASurvivor} gives that of one of the thread's open buffers that have no call site, or -1. */
  public CallSiteSampler(LongSupplier sizeOfASurvivor) {
    this(sizeOfASurvivor, System::nanoTime, PROCESS_PAID_AT, new SplittableRandom());
  }

  CallSiteSampler(LongSupplier sizeOfASurvivor, LongSupplier clock, AtomicLong sharedPaidAt, SplittableRandom random) {
    this.sizeOfASurvivor = sizeOfASurvivor;
    this.clock = clock;
    this.random = random;
    this.sharedPaidAt = sharedPaidAt;
    startOver();
  }

  /** Counts an allocation, and returns whether to ask {@link #isDue} about it. */
  public boolean countAllocation(long size) {
    return (bytes[ALLOCATED] += size) - bytes[NEXT_CHECK] >= 0 || size == soughtSize;
  }

  /** For an allocation that was not captured. */
  public void countFree(long size) {
    bytes[FREED] += size;
  }

  /** The thread has turned to another resource, whose step may be smaller. A new one starts without history. */
  public void turnTo(long sourceHandle) {
    bytes[NEXT_CHECK] = bytes[ALLOCATED];
    if (sourceHandle > newestSource) {
      newestSource = sourceHandle;
      startOver();
    }
  }

  /** Returns whether to capture the allocation that was counted last. */
  public boolean isDue(long size, long step) {
    if (isCapturing) {
      backOff();
    }
    isCapturing = true;
    long allocated = bytes[ALLOCATED];
    long live = allocated - bytes[FREED];
    boolean hasGrown = live - high >= step;
    boolean isDue = leftToWatch > 0 && watch(size >= step) || allocated - nextSample >= 0 || size == soughtSize;
    soughtSize = size == soughtSize ? -1 : soughtSize;
    if (isDue || hasGrown || ++checks % CHECKS_PER_CLOCK_READING == 0) {
      long now = clock.getAsLong();
      long debt = debtAt(now);
      if (hasGrown) {
        high = live;
      } else if (high - live > 0) {
        high = live + (long) ((high - live) * Math.pow(0.5, (now - lastReading) / HALF_LIFE_OF_HIGH));
      }
      lastReading = now;
      if (hasGrown && debt < MOST_DEBT) {
        leftToWatch = WATCHED_AFTER_GROWTH;
        soughtSize = sizeOfASurvivor.getAsLong();
        isDue = true;
      }
      nextSample = allocated + distanceAt(debt);
    }
    scheduleCheck(step);
    isCapturing = isDue;
    return isDue;
  }

  /** Takes a captured allocation out of the counts, and charges for it. */
  public void countCapture(long size, int frames, long step) {
    long now = clock.getAsLong();
    // Capturing everything would leave a debt of hours.
    long cost = capturesAll ? 0 : (frames + FIXED_FRAMES) * DEBT_PER_FRAME;
    paidAt = addDebt(paidAt, cost, now);
    sharedPaidAt.updateAndGet(time -> addDebt(time, cost / THREADS_IN_SHARED_DEBT, now));
    isCapturing = false;
    bytes[ALLOCATED] -= size;
    nextSample = bytes[ALLOCATED] + distanceAt(debtAt(now));
    scheduleCheck(step);
  }

  /** A few very large buffers may be all that there is to a hoard, so none of the first is left to chance. */
  private boolean watch(boolean isVeryLarge) {
    return WATCHED_AFTER_GROWTH - leftToWatch-- < CAPTURED_AFTER_GROWTH && isVeryLarge
        || random.nextInt(WATCHED_AFTER_GROWTH) < CAPTURED_AFTER_GROWTH;
  }

  /** Each try on a full heap costs several collections. */
  private void backOff() {
    paidAt = clock.getAsLong() + MOST_DEBT + DEBT_PER_DOUBLING;
    nextSample = bytes[ALLOCATED] + distanceAt(MOST_DEBT);
    leftToWatch = 0;
    soughtSize = -1;
  }

  private void startOver() {
    lastReading = clock.getAsLong();
    paidAt = lastReading;
    nextSample = bytes[ALLOCATED] + distanceAt(debtAt(lastReading));
    high = bytes[ALLOCATED] - bytes[FREED];
  }

  private void scheduleCheck(long step) {
    bytes[NEXT_CHECK] = bytes[ALLOCATED] + (leftToWatch > 0 ? 0 : Math.min(step, nextSample - bytes[ALLOCATED]));
  }

  private long debtAt(long now) {
    return Math.max(0, Math.max(paidAt - now, sharedPaidAt.get() - now));
  }

  private static long addDebt(long paidAt, long cost, long now) {
    return now + Math.max(0, paidAt - now) + cost;
  }

  /** Exponential, so that every byte has the same chance, and the distance may be drawn anew at any time. */
  private long distanceAt(long debt) {
    double mean = debt < DEBT_PER_DOUBLING ? 0 : FIRST_DISTANCE * Math.pow(2, (double) debt / DEBT_PER_DOUBLING);
    return (long) Math.min(-mean * Math.log(1 - random.nextDouble()), 1L << 60);
  }
}
