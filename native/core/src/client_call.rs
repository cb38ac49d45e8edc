//! The span of one call from a native client, or of one background job. A thread that a callback attaches to the JVM
//! stays attached until its end, so that it is one thread to all of that call's callbacks.

use std::cell::Cell;

thread_local!(static CLEAN_UP: Cell<Option<fn()>> = const { Cell::new(None) });

pub fn run<T>(call: impl FnOnce() -> T) -> T {
    /// Holds the clean-up of an enclosing call, whose callback is still on the stack.
    struct Finish(Option<fn()>);

    impl Drop for Finish {
        fn drop(&mut self) {
            CLEAN_UP.replace(self.0).inspect(|clean_up| clean_up());
        }
    }

    let _finish = Finish(CLEAN_UP.take());
    call()
}

/// Runs `clean_up` when the innermost call on this thread ends.
pub fn defer(clean_up: fn()) {
    CLEAN_UP.set(Some(clean_up));
}
