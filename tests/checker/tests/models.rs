//! Every schedule, up to a few preemptions, of small races. Run with `RUSTFLAGS="--cfg loom"`.
//!
//! Loom's threads share one OS thread, and so one per-thread stream: models use explicit streams.
#![cfg(loom)]

mod rig;

mod models {
    mod closing;
    mod credits;
    mod explore;
    mod owners;
    mod pool;
    mod remapping;
}
