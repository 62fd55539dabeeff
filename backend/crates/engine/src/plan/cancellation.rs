//! Ends a search whose result nobody waits for any more.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// A cancelled search unwinds its thread, so no search needs a way to give up, and no partial plan can be returned.
/// This needs `panic = "unwind"`.
#[derive(Clone, Debug, Default)]
pub struct Cancellation(Arc<AtomicBool>);

/// What a cancelled search unwinds with. Unlike a panic, it prints nothing.
pub struct Cancelled;

/// Cancels the search when it is dropped.
#[must_use]
pub struct CancelOnDrop(Cancellation);

impl Cancellation {
    pub fn drop_guard(&self) -> CancelOnDrop {
        CancelOnDrop(self.clone())
    }

    pub(super) fn unwind_if_cancelled(&self) {
        if self.0.load(Ordering::Relaxed) {
            resume_unwind(Box::new(Cancelled));
        }
    }
}

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.0.store(true, Ordering::Relaxed);
    }
}
