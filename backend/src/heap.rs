//! The program's allocator. Unlike glibc's, it returns freed memory to the system, whichever thread has freed it.

use tikv_jemalloc_ctl::{epoch, stats};
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

pub fn allocated_bytes() -> Option<usize> {
    // The statistics are cached until the epoch advances.
    epoch::advance().and_then(|_| stats::allocated::read()).ok()
}
