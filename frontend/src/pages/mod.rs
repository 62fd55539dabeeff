//! One module for each page.

mod alloc;
mod coverage;
mod drain;
mod fit;
mod job;
mod job_coverage;
mod node;
mod overview;
mod placement;
mod rebalance;
mod run;
mod scheduler;
mod without_nodes;

use leptos::prelude::*;
use plimsoll_shared::api::pages::Page;

use crate::components::Lead;
use crate::live::Live;
use crate::shell::door;

/// A page is built once, and then follows its part of the view, so focus and scroll survive updates.
pub fn current() -> impl IntoView {
    let live = Live::current();
    let kind = Memo::new(move |_| live.page.read().as_ref().map(std::mem::discriminant));
    move || {
        macro_rules! pages {
            ($($variant:ident => $build:expr,)*) => {
                match kind.get().and(live.page.get_untracked()) {
                    None => view! { <p class="loading">"Loading…"</p> }.into_any(),
                    $(Some(Page::$variant(first)) => {
                        // While another page arrives, this one keeps its last data.
                        let data = Memo::new(move |last| match &*live.page.read() {
                            Some(Page::$variant(data)) => data.clone(),
                            _ => last.unwrap_or(&first).clone(),
                        });
                        untrack(|| $build(data).into_any())
                    })*
                }
            };
        }
        pages! {
            Blank => |answer| view! { <Lead answer=answer /> },
            SignIn => door,
            Forbidden => without_nodes::forbidden,
            Jobs => without_nodes::jobs,
            Allocations => without_nodes::allocations,
            Overview => overview::page,
            Placement => placement::page,
            Coverage => coverage::page,
            JobCoverage => job_coverage::page,
            Job => job::page,
            WhatIf => fit::what_if,
            Drain => drain::page,
            Node => node::page,
            Alloc => alloc::page,
            Rebalance => rebalance::page,
            Runs => run::history,
            Run => run::page,
            Scheduler => scheduler::page,
        }
    }
}

/// One field of a page's data. What draws it is woken only when that field changes.
fn part<T, U>(data: Memo<T>, pick: fn(&T) -> U) -> Memo<U>
where
    T: Send + Sync + 'static,
    U: PartialEq + Send + Sync + 'static,
{
    Memo::new(move |_| data.with(pick))
}
