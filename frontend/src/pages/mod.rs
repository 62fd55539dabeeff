//! The pages, one module each.

mod alloc;
mod alloc_list;
mod coverage;
mod dispatch;
mod drain;
mod fit;
mod forbidden;
mod history;
mod job;
mod job_coverage;
mod job_file;
mod jobs;
mod maintenance;
mod node;
mod overview;
mod placement;
mod rebalance;
mod run;
mod scheduler;
mod sign_in;

use leptos::prelude::*;

pub use self::dispatch::current;

/// Selects part of a page's data. Components that read the result rerun only when that part changes.
fn memo_of<T, U>(data: Memo<T>, pick: fn(&T) -> U) -> Memo<U>
where
    T: Send + Sync + 'static,
    U: PartialEq + Send + Sync + 'static,
{
    Memo::new(move |_| data.with(pick))
}
