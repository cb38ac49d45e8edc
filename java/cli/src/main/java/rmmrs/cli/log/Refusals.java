package rmmrs.cli.log;

import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;
import rmmrs.cli.log.Refusal.Outcome;

/** Groups a log's failures into requests, and tells which were served later. It keeps only those that were not. */
public final class Refusals {
  /** A thread that has been refused. */
  static final class Requester {
    final Map<Long, Refusal> waitingBySize = new HashMap<>();
    long lastAllocationLine;
    Event lastEvent;
  }

  public long requests;
  public long served;
  /** Of those that were served; null if none was. */
  public Refusal longestWait;

  private final Map<Long, Requester> requesters = new HashMap<>();
  private long liveBytes;

  public void add(Event event) {
    liveBytes += event.liveChange();
    Allocation request = event.allocation;
    Requester requester = event.action == Action.FAILURE
        ? requesters.computeIfAbsent(event.thread, unused -> new Requester()) : requesters.get(event.thread);
    if (requester == null) {
      return;
    }
    requester.lastEvent = event;
    if (event.action == Action.FAILURE) {
      Refusal refusal = requester.waitingBySize.computeIfAbsent(request.size, size -> new Refusal(request, requester));
      requests += refusal.attempts++ == 0 ? 1 : 0;
      refusal.lastAttempt = request;
      refusal.liveBytes = liveBytes;
    } else if (event.action == Action.ALLOCATE) {
      requester.lastAllocationLine = request.line;
      Refusal refusal = requester.waitingBySize.remove(request.size);
      if (refusal != null) {
        served++;
        refusal.servedBy = request;
        longestWait = longestWait == null || refusal.waitMicros() > longestWait.waitMicros() ? refusal : longestWait;
      }
    }
  }

  /**
   * Returns the likeliest to have ended the job first. A thread that allocates again has survived its refusal, as when
   * it splits its work, and among the rest the job outlived the earlier ones.
   */
  public List<Refusal> neverServed() {
    return requesters.values().stream().flatMap(requester -> requester.waitingBySize.values().stream())
        .sorted(Comparator.comparing((Refusal refusal) -> refusal.outcome() != Outcome.THREAD_STOPPED)
            .thenComparingLong(refusal -> -refusal.lastAttempt.line))
        .collect(Collectors.toList());
  }

  public String sentence() {
    return Text.count(requests, "request") + " (" + Text.count(served) + " served later, "
        + Text.count(requests - served) + " never served)";
  }

  public Map<String, Object> toJson() {
    return Json.object("requests", requests, "served", served, "neverServed", requests - served);
  }

  /** Returns the request that a failure was the last attempt of, if that was never served; else null. */
  Refusal givenUpAt(Allocation failure) {
    Requester requester = requesters.get(failure.thread);
    Refusal refusal = requester == null ? null : requester.waitingBySize.get(failure.size);
    return refusal != null && refusal.lastAttempt.line == failure.line ? refusal : null;
  }
}
