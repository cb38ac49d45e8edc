package rmmrs.cli.log;

/** A request that was refused, with its retries: the failures of one size on one thread, until it gets that size. */
public final class Refusal {
  /** What became of it. The keys appear in JSON, so they never change. */
  public enum Outcome {
    SERVED("served"), THREAD_WENT_ON("threadWentOn"), THREAD_STOPPED("threadStopped");

    public final String key;

    Outcome(String key) {
      this.key = key;
    }
  }

  public final Allocation firstAttempt;
  public Allocation lastAttempt;
  public long attempts;
  /** At the last attempt. */
  public long liveBytes;
  /** The allocation that ended the wait, or null. */
  public Allocation servedBy;

  private final Refusals.Requester requester;

  Refusal(Allocation firstAttempt, Refusals.Requester requester) {
    this.firstAttempt = firstAttempt;
    this.requester = requester;
  }

  public Outcome outcome() {
    return servedBy != null ? Outcome.SERVED
        : requester.lastAllocationLine > lastAttempt.line ? Outcome.THREAD_WENT_ON : Outcome.THREAD_STOPPED;
  }

  /** Only for one that was served. */
  public long waitMicros() {
    return servedBy.micros - firstAttempt.micros;
  }

  boolean isLastRowOfThread() {
    return requester.lastEvent.action == Action.FAILURE && requester.lastEvent.allocation == lastAttempt;
  }
}
