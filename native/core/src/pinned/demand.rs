//! When a pinned pool grows, and when it gives memory back. This is arithmetic alone.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::placement::{ALIGNMENT, Extent, total_len};

/// Memory that no peak has needed for this long goes back.
pub const DECAY: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_secs(5);
/// Other threads' driver calls wait while a region is registered, for about 30 ms a GiB.
const LONGEST_REGION: u64 = 2 << 30;
const HUGE_PAGE: u64 = 2 << 20;

/// What a pool looks like when a plan is made.
pub struct Stock {
    pub held: u64,
    /// Here and in every peak, this leaves out what has only been lent.
    pub live: u64,
    /// The regions without a live block.
    pub idle: Vec<Extent>,
    /// The most that it may hold.
    pub allowance: u64,
    pub initial_size: u64,
    pub shortest_region: u64,
}

/// First these regions go, and then one of that length is pinned, unless it is 0.
#[derive(Debug, Default, PartialEq)]
pub struct Plan {
    pub release: Vec<Extent>,
    pub grow: u64,
}

/// The time between two plans.
struct Period {
    end: Instant,
    /// The most that was live.
    peak: u64,
    missed: u64,
    /// What the pool grew to in it or at its end, or 0.
    grown_to: u64,
}

#[derive(Default)]
pub struct Demand {
    recent: VecDeque<Period>,
    /// The bytes that the pool could not serve since the last plan.
    missed: u64,
    /// Each thread's largest request among them. Only these are likely to have been wanted at the same time, since a
    /// loop that frees each buffer before the next misses any number of bytes.
    largest: FxHashMap<u64, u64>,
    /// What requests that wait have grown the pool to since the last plan, or 0.
    grown_to: u64,
    paused_at: Option<Instant>,
}

impl Demand {
    pub fn note_miss(&mut self, thread: u64, size: u64) {
        self.missed = self.missed.saturating_add(size);
        let largest = self.largest.entry(thread).or_default();
        *largest = size.max(*largest);
    }

    pub fn note_growth(&mut self, held: u64) {
        self.grown_to = held;
    }

    /// After a failure to pin, or while the host is short, more growth would only cost time.
    pub fn pause(&mut self, now: Instant) {
        self.paused_at = Some(now);
    }

    /// Ends a period, in which at most `peak` bytes were live.
    pub fn plan(&mut self, now: Instant, peak: u64, mut stock: Stock) -> Plan {
        self.recent.retain(|period| now.saturating_duration_since(period.end) < DECAY);
        let missed = std::mem::take(&mut self.missed);
        let sizes = self.largest.drain().map(|(_, size)| size.next_multiple_of(HUGE_PAGE));
        let sizes: Vec<_> = sizes.filter(|&size| size <= stock.allowance).collect();
        self.recent.push_back(Period {
            end: now,
            peak,
            missed,
            grown_to: std::mem::take(&mut self.grown_to),
        });
        stock.idle.sort_by_key(|region| region.len());
        self.paused_at.take_if(|&mut then| now.saturating_duration_since(then) >= PAUSE);
        let is_wanted =
            self.paused_at.is_none() && (!sizes.is_empty() || is_nearly_full(stock.live, stock.held));
        let Some(plan) = is_wanted.then(|| self.growth(missed, &sizes, &stock)).flatten() else {
            return self.decay(&stock);
        };
        let last = self.recent.len() - 1;
        self.recent[last].grown_to = stock.held - total_len(plan.release.iter().copied()) + plan.grow;
        plan
    }

    /// No block spans two regions, so one long region takes the place of idle ones that are much shorter.
    fn growth(&self, missed: u64, sizes: &[u64], stock: &Stock) -> Option<Plan> {
        let largest = sizes.iter().copied().max().unwrap_or(0);
        let longest = LONGEST_REGION.max(largest);
        let mut wanted = missed.max(stock.held / 8).max(stock.shortest_region).min(longest);
        let (mut release, mut merged) = (Vec::new(), 0);
        for &region in stock.idle.iter().filter(|_| largest > 0) {
            if region.len() < largest {
                release.push(region);
            } else if region.len() <= wanted / 2 && wanted + region.len() <= longest {
                release.push(region);
                wanted += region.len();
                merged += region.len();
            }
        }
        let released = total_len(release.iter().copied());
        let kept = stock.held - released;
        // A request that is larger than all else cannot be measured by what the pool has served so far.
        let outsize = if largest > self.highest(|period| period.peak) { kept + merged + largest } else { 0 };
        // Nor can a burst that dwarfs the pool, as a job's first one does.
        let burst = Some(sizes.iter().sum()).filter(|&burst| burst >= 4 * stock.held).unwrap_or(0);
        let room = self.worth_holding(outsize.max(burst), largest, stock).saturating_sub(kept);
        let grow = wanted.next_multiple_of(HUGE_PAGE).min(room / HUGE_PAGE * HUGE_PAGE);
        let least = sizes.iter().copied().min().unwrap_or(0).max(stock.held / 16);
        let is_long_enough = grow >= least.max(stock.shortest_region.min(stock.allowance / 2)).max(1);
        // Without a gain, a pool at its limit would unpin and pin the same bytes after every burst.
        let serves_more = |&size: &u64| grow / size > release.iter().map(|region| region.len() / size).sum();
        let gains = grow >= released + stock.held / 16 || sizes.iter().any(serves_more);
        (is_long_enough && gains).then_some(Plan { release, grow })
    }

    /// Growth pays while the pool uses what it has. A rare peak is cheaper to serve from ordinary memory, which goes back
    /// at once. Only misses that go on and on let the pool double, or gain a region for the `largest` of them.
    fn worth_holding(&self, on_trust: u64, largest: u64, stock: &Stock) -> u64 {
        let peak = self.highest(|period| period.peak);
        let missed = self.recent.iter().fold(0, |sum, period| period.missed.saturating_add(sum));
        let in_step = peak + (peak / 6).max(stock.shortest_region);
        let under_pressure = (2 * peak).max(stock.held + largest.max(stock.shortest_region));
        in_step.max(on_trust).max(under_pressure.min(missed / 4)).min(stock.allowance)
    }

    fn decay(&self, stock: &Stock) -> Plan {
        let (needed, mut held) = (self.needed(), stock.held);
        let can_go = |region: &Extent| {
            // A region that is far too long goes even so, and a shorter one will take its place.
            let is_oversized = region.len() > needed.max(stock.shortest_region).saturating_mul(4);
            let rest = held - region.len();
            let goes =
                held > stock.allowance || rest >= stock.initial_size && (rest >= needed || is_oversized);
            held -= if goes { region.len() } else { 0 };
            goes
        };
        Plan { release: stock.idle.iter().copied().filter(can_go).collect(), grow: 0 }
    }

    /// Whether the pool is about as large as it has to be. Otherwise its regions should be left to fall idle.
    pub fn needs_most_of(&self, held: u64) -> bool {
        self.needed() >= held / 3 * 2
    }

    fn needed(&self) -> u64 {
        self.highest(|period| (period.peak + period.peak / 8).max(period.grown_to))
    }

    fn highest(&self, of: impl Fn(&Period) -> u64) -> u64 {
        self.recent.iter().map(of).max().unwrap_or(0)
    }
}

pub fn is_nearly_full(live: u64, held: u64) -> bool {
    live > held - held / 10
}

/// For a request that waits, and that no idle region fits. The new region is a multiple of it, or all that is left, so
/// that requests of one size can use every byte of a ceiling.
pub fn plan_for(size: u64, stock: Stock) -> Plan {
    let released = total_len(stock.idle.iter().copied());
    let room = stock.allowance.saturating_sub(stock.held - released) / ALIGNMENT * ALIGNMENT;
    if size > room {
        return Plan::default();
    }
    let wanted = released.max(stock.held / 8).min(LONGEST_REGION).max(stock.shortest_region);
    let wanted = size * (wanted / size).max(1);
    Plan {
        release: stock.idle,
        grow: if room < wanted.saturating_add(stock.shortest_region) { room } else { wanted },
    }
}
