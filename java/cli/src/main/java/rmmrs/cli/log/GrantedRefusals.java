package rmmrs.cli.log;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;

/**
 * A log as if each refused request had been granted at its first attempt.
 *
 * <p>A thread waits for one request at a time. So the block is held through the retries, and is freed when its thread
 * gets a block, which may be the one it waited for, or asks for another size. A request that was given up is also freed
 * by its thread's next free, or by anyone's if the thread has no further row.
 */
public final class GrantedRefusals implements Events {
  private final Events log;
  private final Refusals refusals;
  private final Queue<Event> ready = new ArrayDeque<>();
  private final Map<Long, Allocation> heldByThread = new HashMap<>();
  private final Set<Long> threadsThatGaveUp = new HashSet<>();
  private final List<Long> endedThreads = new ArrayList<>();

  /** The refusals are those of an earlier pass over the whole log. */
  public GrantedRefusals(Events log, Refusals refusals) {
    this.log = log;
    this.refusals = refusals;
  }

  @Override
  public Event next() {
    for (Event event; ready.isEmpty() && (event = log.next()) != null; ) {
      if (event.action == Action.FAILURE) {
        grant(event);
        continue;
      }
      if (event.action == Action.ALLOCATE || threadsThatGaveUp.contains(event.thread)) {
        release(event.thread, event.micros);
      }
      while (event.action == Action.FREE && !endedThreads.isEmpty()) {
        release(endedThreads.remove(endedThreads.size() - 1), event.micros);
      }
      ready.add(event);
    }
    return ready.poll();
  }

  /** Reads to the end, and returns the totals; null if more than 8 EiB would be live. */
  public LogSummary total() {
    LogSummary total = new LogSummary();
    try {
      for (Event event = next(); event != null; event = next()) {
        total.add(event);
      }
      return total;
    } catch (ArithmeticException e) {
      return null;
    }
  }

  private void grant(Event failure) {
    Allocation request = failure.allocation;
    Allocation held = heldByThread.get(failure.thread);
    if (request.size > 0 && (held == null || held.size != request.size)) {
      release(failure.thread, failure.micros);
      heldByThread.put(failure.thread, request);
      ready.add(new Event(Action.ALLOCATE, request, failure.micros, failure.thread));
    }
    Refusal givenUp = refusals.givenUpAt(request);
    if (givenUp != null) {
      (givenUp.isLastRowOfThread() ? endedThreads : threadsThatGaveUp).add(failure.thread);
    }
  }

  private void release(long thread, long micros) {
    threadsThatGaveUp.remove(thread);
    Allocation held = heldByThread.remove(thread);
    if (held != null) {
      ready.add(new Event(Action.FREE, held, micros, thread));
    }
  }
}
