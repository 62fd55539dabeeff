//! The pages, one module each, and the dispatch from the server's view to the page that displays it.

mod alloc;
mod alloc_list;
mod coverage;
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
use plimsoll_shared::api::pages::Page;

use crate::components::PageHeader;
use crate::live::Live;

/// Renders the current page. A page is built once and then updated in place, so focus and scrolling survive updates.
pub fn current() -> impl IntoView {
    let live = Live::current();
    let kind = Memo::new(move |_| live.page.read().as_ref().map(std::mem::discriminant));
    move || {
        // The macro expands to an exhaustive `match`, so a new `Page` variant does not compile until it is listed.
        macro_rules! pages {
            ($($variant:ident => $build:expr,)*) => {
                match kind.get().and(live.page.get_untracked()) {
                    None => view! { <p class="loading">"Loading…"</p> }.into_any(),
                    $(Some(Page::$variant(first)) => {
                        // A page keeps its last data while it is being replaced by another page.
                        let data = Memo::new(move |last| {
                            if let Some(Page::$variant(data)) = &*live.page.read() {
                                data.clone()
                            } else {
                                last.unwrap_or(&first).clone()
                            }
                        });
                        untrack(|| $build(data).into_any())
                    })*
                }
            };
        }
        pages! {
            Blank => |answer| view! { <PageHeader answer=answer /> },
            SignIn => sign_in::page,
            Forbidden => forbidden::page,
            Jobs => jobs::page,
            Allocations => alloc_list::page,
            Overview => overview::page,
            Placement => placement::page,
            Coverage => coverage::page,
            JobCoverage => job_coverage::page,
            Job => job::page,
            WhatIf => fit::what_if,
            Drain => drain::page,
            JobFile => job_file::page,
            MaintenancePlan => maintenance::plan::page,
            Maintenance => maintenance::page,
            Node => node::page,
            Alloc => alloc::page,
            Move => rebalance::manual::page,
            Rebalance => rebalance::page,
            Runs => run::history,
            Run => run::page,
            Scheduler => scheduler::page,
            History => history::page,
            Gap => history::gap::page,
            Compare => history::compare::page,
        }
    }
}

/// Selects part of a page's data. Components that read the result rerun only when that part changes.
fn memo_of<T, U>(data: Memo<T>, pick: fn(&T) -> U) -> Memo<U>
where
    T: Send + Sync + 'static,
    U: PartialEq + Send + Sync + 'static,
{
    Memo::new(move |_| data.with(pick))
}
