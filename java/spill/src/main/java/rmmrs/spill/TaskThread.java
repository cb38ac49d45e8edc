package rmmrs.spill;

import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import rmmrs.internal.holders.Holding;
import rmmrs.internal.spill.Account;
import rmmrs.internal.spill.Route;
import rmmrs.internal.spill.SpillSupport;
import rmmrs.internal.spill.Supervisor;

/** One thread's part in a task. Only that thread changes it. */
final class TaskThread implements Supervisor {
  private static final ThreadLocal<TaskThread> CURRENT = new ThreadLocal<>();

  final MemoryTask task;
  final Contender contender;
  /** Retry blocks under way. */
  int blocks;
  /** Why the current attempt's last allocation failed, or null. */
  Refusal refusal;
  // Of the last allocation that was refused.
  long refusedBytes;
  Budget refusedBy;
  /** Why idle buffers could not be spilled for it, or null. */
  SpillException failedWrite;
  /** Whether the current attempt's block may give up if it fails alone. */
  boolean mayGiveUp;
  /** Whether the outermost attempt is the one after which its block would give up, even with overflow. */
  boolean isLastResort;
  /** What the task held at such a failure. Rolling back frees it, but it may be the very cause. */
  List<Holding> heldAtFailure = Collections.emptyList();

  /** Whether its allocation is for a spilled buffer, which is not its own. */
  boolean isRestoring;

  /** What it has followed into the task; null if it opened or joined that itself. */
  private final Object context;
  private boolean hasLeft;
  /** What it counts for among the {@link LongRemaps}. */
  private long triedBytes;
  /** Those under way in Java. An event handler's own are part of the one that it was called for. */
  int allocations;

  TaskThread(MemoryTask task, Object context) {
    this.task = task;
    this.context = context;
    contender = new Contender(task.standing, Thread.currentThread());
  }

  /** Returns the calling thread's, or null, after following the store's task context. No lock may be held. */
  static TaskThread current() {
    TaskThread self = CURRENT.get();
    if (self != null && self.mustStay()) {
      return self;
    }
    SpillStore store = SpillStore.currentOrNull();
    Object context = store == null ? null : store.tasks.context();
    boolean isSame = self != null && self.context.equals(context) && self.task.store == store;
    MemoryTask task = context == null || isSame && !self.task.hasEnded() ? null : store.tasks.find(context);
    // It stays in a task that has ended, whose buffers it may still be using, until another has that context.
    if (isSame && (task == null || task == self.task)) {
      return self;
    } else if (self != null) {
      self.leave();
    }
    return task == null ? null : task.admit(context);
  }

  /** Returns what {@link #current()} last did. */
  static TaskThread lastKnown() {
    return CURRENT.get();
  }

  /** A thread that has only followed a context may choose a task of its own. */
  static void requireNone() {
    TaskThread self = CURRENT.get();
    if (self != null && self.mustStay()) {
      throw new IllegalStateException("This thread is still in " + self.task);
    } else if (self != null) {
      self.leave();
    }
  }

  /** Says what the calling thread waits for, if it is in that task, and returns what it said before. */
  static HelperWait declare(MemoryTask task, HelperWait wait) {
    TaskThread self = CURRENT.get();
    if (self == null || self.task != task) {
      return null;
    }
    HelperWait previous = self.contender.awaited;
    self.contender.noteActivity();
    self.contender.awaited = wait;
    return previous;
  }

  void enter() {
    task.store.arbiter.join(contender);
    CURRENT.set(this);
    SpillSupport.get().supervise(this);
    SpillSupport.get().chargeTo(task.account);
  }

  void exit() {
    SpillSupport.get().supervise(null);
    SpillSupport.get().chargeTo(null);
    CURRENT.remove();
    task.store.arbiter.leaveUnlessBusy(contender);
  }

  void leave() {
    if (Thread.currentThread() != contender.thread) {
      throw new IllegalStateException("Only " + contender.thread + ", which joined " + task + ", can leave it");
    } else if (blocks > 0) {
      throw new IllegalStateException("Cannot leave " + task + " inside one of its retry blocks");
    } else if (!hasLeft) {
      hasLeft = true;
      try {
        task.onLeft(this);
      } finally {
        exit();
      }
    }
  }

  boolean isInRetryBlock() {
    return contender.attempts > 0;
  }

  /** Says which tenant's budget the calling thread has been charged to for its request, or with null none. */
  static void noteCharge(Budget budget) {
    TaskThread self = CURRENT.get();
    if (self != null && self.contender.isAllocating) {
      self.contender.charged = budget;
    }
  }

  /** A callback that allocates may run in the middle of a wait. */
  boolean mayWait() {
    return isInRetryBlock() && contender.state == Contender.State.RUNNING;
  }

  @Override
  public void beforeAllocation(long size, Route route, Account account) {
    allocations++;
    if (isInRetryBlock()) {
      Refusal injected = task.injections.next();
      injected = injected != null ? injected : task.store.injections.next();
      if (injected != null) {
        refuse(injected, size, task.store.budgets.pool, null);
        throw new OutOfMemoryError("Could not allocate native memory: a failure was injected for " + size + " bytes");
      }
    }
    if (allocations == 1 && route.sharesPool && size > 0) {
      Budget[] budgets = task.store.budgets.of((TenantAccount) account, route);
      if (!isRestoring) {
        task.standing.held.noteAllocation(budgets);
      }
      awaitTurn(size, budgets);
      beginTry(size);
    }
  }

  void beginTry(long size) {
    endTry();
    triedBytes = task.store.longRemaps.beforeTry(size);
  }

  void endTry() {
    task.store.longRemaps.afterTry(triedBytes);
    triedBytes = 0;
  }

  /** Comes before an allocation or a pin. An attempt that has been refused may allocate while it unwinds. */
  void awaitTurn(long size, Budget[] budgets) {
    if (!mayWait()) {
      return;
    }
    contender.isAllocating = true;
    contender.requestBytes = Math.min(size, Budget.LARGEST);
    contender.requestBudgets = budgets;
    if (refusal == null && mustAsk(size, budgets)
        && task.store.arbiter.awaitTurn(contender, budgets, size) != null) {
      refuse(Refusal.YIELD, size, budgets[0], null);
      throw new OutOfMemoryError("Could not allocate native memory: " + size + " bytes are left to an older task");
    }
  }

  @Override
  public void afterAllocation(boolean isServed) {
    if (--allocations == 0) {
      endRequest(isServed);
    }
  }

  void endRequest(boolean isServed) {
    endTry();
    if (contender.isAllocating) {
      contender.hasTaken |= isServed;
      if (contender.claim.isShort()) {
        task.store.arbiter.endRequest(contender, contender.requestBytes, isServed);
      }
      contender.requestBytes = 0;
      contender.requestBudgets = Budget.NONE;
      contender.charged = null;
      contender.isAllocating = false;
    }
  }

  /** Returns an event handler's answer: true unless there is a refusal. Null changes nothing. */
  boolean proceedUnless(Refusal reason, Shortage shortage) {
    if (reason != null) {
      refuse(reason, shortage.size, shortage.budget, shortage.failedWrite);
    }
    return reason == null;
  }

  /** Whether the calling thread is in an attempt that has been refused. */
  static boolean willRollBack() {
    TaskThread self = CURRENT.get();
    return self != null && self.isInRetryBlock() && self.refusal != null;
  }

  /** Rolling back and splitting come first. Only an attempt that has been refused does either. */
  static boolean mayOverflow() {
    TaskThread self = CURRENT.get();
    return !willRollBack() || self.isLastResort && self.refusal != Refusal.YIELD;
  }

  /** For a thread that is about to enter the task. If this is its own, a pool has wiped its thread-locals. */
  boolean retireIfGone() {
    boolean isGone = !contender.thread.isAlive() || contender.thread == Thread.currentThread();
    if (isGone) {
      task.store.arbiter.leaveUnlessBusy(contender);
    }
    return isGone;
  }

  private void refuse(Refusal reason, long size, Budget by, SpillException writeFailure) {
    refusal = reason;
    refusedBytes = size;
    refusedBy = by;
    failedWrite = writeFailure;
    heldAtFailure = reason == Refusal.ALONE && mayGiveUp ? SpillSupport.get().openIn(task.scope)
        : Collections.emptyList();
  }

  /** A request that can never fit is refused without waiting for its turn. */
  private static boolean mustAsk(long size, Budget[] budgets) {
    boolean isContended = false;
    for (Budget budget : budgets) {
      isContended |= budget.line.isContended;
    }
    return isContended && Arrays.stream(budgets).allMatch(budget -> budget.couldEverHold(size));
  }

  /** Whether it chose its task, or is in the middle of a block, so that no context moves it. */
  private boolean mustStay() {
    return context == null || blocks > 0;
  }
}
