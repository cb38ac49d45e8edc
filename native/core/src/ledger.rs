//! An exact count of live bytes, with peaks or a limit, that threads rarely have to share.
//!
//! Each thread holds *credit*: bytes it may allocate without telling anyone.
//!
//! ```text
//! charged = live + all credit
//! charged <= ceiling            (the limit, or the peak since the scope was last reset)
//! ```
//!
//! An allocation inside its credit therefore neither sets a peak nor breaks the limit. Before raising
//! the ceiling, refusing, or reporting a total, the ledger *recalls* all credit. That freezes each
//! account, so its thread queues on the lock and `charged` is exactly `live`.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crossbeam_utils::CachePadded;

use crate::hooks::Change;
use crate::sync::{AtomicU64, BriefLock, PerThread};

/// Above any real credit, and the sum with any real size does not overflow.
const FROZEN: u64 = 1 << 63;

/// By default it has peaks, and no limit.
#[derive(Default)]
pub(crate) struct Ledger {
    accounts: PerThread<Account>,
    books: CachePadded<BriefLock<Books>>,
}

struct Account {
    credit: AtomicU64,
    /// More credit than this goes back to the books, where other threads can get it without a recall.
    most_credit: AtomicU64,
}

impl Default for Account {
    fn default() -> Self {
        Self { credit: AtomicU64::new(FROZEN), most_credit: AtomicU64::new(0) }
    }
}

#[derive(Default)]
struct Books {
    charged: u64,
    ceiling: u64,
    /// Accounts that are not frozen.
    holders: u32,
    /// How many threads competed for credit at the last shortage.
    rivals: u32,
    /// While there are any, nobody gets credit.
    watchers: u32,
    limited: bool,
    peak: u64,
    /// The scoped counter is `live + scope_offset`.
    scope_offset: i128,
}

impl Ledger {
    pub fn with_limit(limit: u64) -> Self {
        let books = Books { ceiling: limit.min(FROZEN - 1), limited: true, ..Books::default() };
        Self { accounts: PerThread::default(), books: CachePadded::new(BriefLock::new(books)) }
    }

    /// Counts an allocation, or returns the live total that leaves no room for it under the limit.
    #[inline]
    pub fn charge(&self, size: u64) -> Result<Option<Change>, u64> {
        let account = self.accounts.mine();
        let credit = account.credit.load(Relaxed);
        if (size..FROZEN).contains(&credit) && account.replace_credit(credit, credit - size) {
            return Ok(None);
        }
        self.charge_shared(account, size)
    }

    /// Tells, like [`Self::charge`], whether there is room, but takes none of it.
    #[inline]
    pub fn probe(&self, size: u64) -> Result<(), u64> {
        let account = self.accounts.mine();
        if (size..FROZEN).contains(&account.credit.load(Relaxed)) {
            return Ok(());
        }
        let mut books = self.books.lock();
        self.recall_if_short(&mut books, account, size);
        if size > books.ceiling - books.charged { Err(books.charged) } else { Ok(()) }
    }

    #[inline]
    pub fn refund(&self, size: u64) -> Option<Change> {
        let account = self.accounts.mine();
        let credit = account.credit.load(Relaxed);
        if credit + size > account.most_credit.load(Relaxed) || !account.replace_credit(credit, credit + size)
        {
            return self.refund_shared(account, size);
        }
        None
    }

    #[cold]
    fn charge_shared(&self, account: &Account, size: u64) -> Result<Option<Change>, u64> {
        let mut books = self.books.lock();
        self.recall_if_short(&mut books, account, size);
        let before = books.charged;
        if size > books.ceiling - before {
            if books.limited {
                return Err(before);
            }
            books.ceiling = before + size;
            books.peak = books.peak.max(books.ceiling);
        }
        Ok(books.settle(account, Change { before, after: before + size }))
    }

    #[cold]
    fn refund_shared(&self, account: &Account, size: u64) -> Option<Change> {
        let mut books = self.books.lock();
        books.freeze(account);
        let before = books.charged;
        books.settle(account, Change { before, after: before - size })
    }

    /// Freezes `account`, and all others too if there is no room for `size` without their credit.
    fn recall_if_short(&self, books: &mut Books, account: &Account, size: u64) {
        books.freeze(account);
        if size > books.ceiling - books.charged {
            books.rivals = books.holders + 1;
            self.recall(books);
        }
    }

    fn recall(&self, books: &mut Books) {
        if books.holders > 0 {
            self.accounts.iter().for_each(|account| books.freeze(account));
        }
    }

    pub fn live(&self) -> u64 {
        let mut books = self.books.lock();
        self.recall(&mut books);
        books.charged
    }

    pub fn peak(&self) -> u64 {
        self.books.lock().peak
    }

    pub fn scoped_peak(&self) -> i64 {
        let books = self.books.lock();
        i64::try_from(i128::from(books.ceiling) + books.scope_offset).unwrap_or(i64::MAX)
    }

    pub fn reset_scope(&self, value: i64) {
        let mut books = self.books.lock();
        self.recall(&mut books);
        books.ceiling = books.charged;
        books.scope_offset = i128::from(value) - i128::from(books.charged);
    }

    /// Until the matching [`Self::unwatch`], every charge and refund returns its exact [`Change`].
    pub fn watch(&self) {
        let mut books = self.books.lock();
        self.recall(&mut books);
        books.watchers += 1;
    }

    pub fn unwatch(&self) {
        self.books.lock().watchers -= 1;
    }
}

impl Account {
    /// Fails only if the account was frozen meanwhile.
    #[inline]
    fn replace_credit(&self, old: u64, new: u64) -> bool {
        self.credit.compare_exchange(old, new, AcqRel, Acquire).is_ok()
    }
}

impl Books {
    fn freeze(&mut self, account: &Account) {
        if account.credit.load(Acquire) != FROZEN {
            self.charged -= account.credit.swap(FROZEN, AcqRel);
            self.holders -= 1;
        }
    }

    /// Applies a frozen account's operation, then gives it a share of the room under the ceiling.
    fn settle(&mut self, account: &Account, change: Change) -> Option<Change> {
        self.charged = change.after;
        if self.watchers > 0 {
            return Some(change);
        }
        let sharers = self.rivals.max(self.holders + 1);
        let share = (self.ceiling - self.charged) / u64::from(sharers);
        if share > 0 {
            self.charged += share;
            self.holders += 1;
            account.most_credit.store(if sharers == 1 { FROZEN - 1 } else { 2 * share }, Relaxed);
            account.credit.store(share, Release);
        }
        None
    }
}
