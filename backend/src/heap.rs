//! The program's allocator. Unlike glibc's, it returns freed memory to the system, whichever thread has freed it.
//! It replaces `malloc` too, so it also serves SQLite and zstd.

use tikv_jemalloc_ctl::{epoch, stats};
use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

/// With one arena, any thread can reuse what another has freed. With 10,000 nodes, this and a decay of 1 s instead of
/// 10 s lower the peak by a quarter.
#[expect(unsafe_code, reason = "jemalloc reads its options from this symbol, as a pointer to a C string")]
#[unsafe(export_name = "malloc_conf")]
static OPTIONS: &[u8; 30] = b"narenas:1,dirty_decay_ms:1000\0";

pub fn allocated_bytes() -> Option<usize> {
    // The statistics are cached until the epoch advances.
    epoch::advance().and_then(|_| stats::allocated::read()).ok()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_allocator_has_read_its_options() {
        assert_eq!(tikv_jemalloc_ctl::opt::narenas::read(), Ok(1));
    }
}
