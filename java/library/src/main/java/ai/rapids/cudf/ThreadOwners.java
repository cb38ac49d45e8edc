package ai.rapids.cudf;

import rmmrs.internal.spill.Account;

/** Whom a thread's new buffers count toward. One field for all three keeps a block's cleaner within a cache line. */
final class ThreadOwners {
  static final ThreadOwners NONE = new ThreadOwners(null, null, null);

  // Each may be null.
  /** The innermost of the user's scopes. */
  final RmmAllocationScope scope;
  final RmmAllocationScope task;
  final Account account;

  private ThreadOwners(RmmAllocationScope scope, RmmAllocationScope task, Account account) {
    this.scope = scope;
    this.task = task;
    this.account = account;
  }

  ThreadOwners withScopes(RmmAllocationScope newScope, RmmAllocationScope newTask) {
    return with(newScope, newTask, account);
  }

  ThreadOwners withAccount(Account newAccount) {
    return with(scope, task, newAccount);
  }

  /** The one that reports name, or null. */
  RmmAllocationScope named() {
    return task != null ? task : scope;
  }

  private ThreadOwners with(RmmAllocationScope newScope, RmmAllocationScope newTask, Account newAccount) {
    if (newScope == scope && newTask == task && newAccount == account) {
      return this;
    }
    return newScope == null && newTask == null && newAccount == null ? NONE
        : new ThreadOwners(newScope, newTask, newAccount);
  }
}
