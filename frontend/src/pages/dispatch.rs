//! Chooses the page that displays the server's view, and the WASM module that has its code.

use leptos::prelude::*;
use leptos::task::spawn_local;
use plimsoll_shared::api::pages::{Page, PageKind};
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::url::PageRoute;
use wasm_split_helpers::wasm_split;

use super::{
    alloc, alloc_list, coverage, drain, fit, forbidden, history, job, job_coverage, job_file, jobs, maintenance, node,
    overview, placement, rebalance, run, scheduler, sign_in,
};
use crate::components::PageHeader;
use crate::lazy::{Loaded, lazy};
use crate::live::{Live, Transport};
use crate::router::Router;

/// Builds the page for a variant of [`Page`].
macro_rules! page {
    ($variant:ident, $build:expr) => {{
        let decode = |revision: &ViewRevision| match revision.page_as(Page::$variant)? {
            Page::$variant(data) => Some(data),
            _ => None,
        };
        page_data(decode).map_or_else(loading, |data| $build(data).into_any())
    }};
}

/// Renders the current page. A page is built once and then updated in place, so focus and scrolling survive updates.
pub fn current() -> impl IntoView {
    let kind = Live::current().part(ViewRevision::page_kind);
    preload(untrack(|| Router::current().url()).route);
    move || match kind.get() {
        None => loading(),
        Some(PageKind::Blank) => untrack(|| page!(Blank, |answer| view! { <PageHeader answer=answer /> })),
        Some(PageKind::Placement) => untrack(|| page!(Placement, placement::page)),
        Some(PageKind::Overview) => lazy(load_overview, (), loading),
        Some(PageKind::SignIn) => lazy(load_sign_in, (), loading),
        Some(kind) => lazy(load_other_pages, kind, loading),
    }
}

/// Downloads the first page's code while its view is on the way. If that fails, showing the page tries again.
fn preload(route: PageRoute) {
    spawn_local(async move {
        match route {
            PageRoute::Placement => {}
            PageRoute::Overview => drop(load_overview().await),
            _ => drop(load_other_pages().await),
        }
    });
}

fn loading() -> AnyView {
    document().set_title("Plimsoll");
    let transport = Live::current().transport;
    let text = move || match transport.get() {
        Transport::Lost(_) => "This page will load once Plimsoll answers again.",
        _ => "Loading…",
    };
    view! { <p class="loading">{text}</p> }.into_any()
}

#[wasm_split(overview, fallible)]
fn load_overview() -> Loaded {
    Ok(|()| page!(Overview, overview::page))
}

#[wasm_split(sign_in, fallible)]
fn load_sign_in() -> Loaded {
    Ok(|()| page!(SignIn, sign_in::page))
}

#[wasm_split(pages, fallible)]
fn load_other_pages() -> Loaded<PageKind> {
    Ok(|kind| match kind {
        PageKind::Blank | PageKind::Placement | PageKind::Overview | PageKind::SignIn => loading(),
        PageKind::Forbidden => page!(Forbidden, forbidden::page),
        PageKind::Jobs => page!(Jobs, jobs::page),
        PageKind::Allocations => page!(Allocations, alloc_list::page),
        PageKind::Coverage => page!(Coverage, coverage::page),
        PageKind::JobCoverage => page!(JobCoverage, job_coverage::page),
        PageKind::Job => page!(Job, job::page),
        PageKind::WhatIf => page!(WhatIf, fit::what_if),
        PageKind::Drain => page!(Drain, drain::page),
        PageKind::JobFile => page!(JobFile, job_file::page),
        PageKind::MaintenancePlan => page!(MaintenancePlan, maintenance::plan::page),
        PageKind::Maintenance => page!(Maintenance, maintenance::page),
        PageKind::Node => page!(Node, node::page),
        PageKind::Alloc => page!(Alloc, alloc::page),
        PageKind::Move => page!(Move, rebalance::manual::page),
        PageKind::Rebalance => page!(Rebalance, rebalance::page),
        PageKind::Runs => page!(Runs, run::history),
        PageKind::Run => page!(Run, run::page),
        PageKind::Scheduler => page!(Scheduler, scheduler::page),
        PageKind::History => page!(History, history::page),
        PageKind::Gap => page!(Gap, history::gap::page),
        PageKind::Compare => page!(Compare, history::compare::page),
    })
}

/// The data of the current page. A page keeps its last data while it is being replaced by another page.
fn page_data<T>(decode: fn(&ViewRevision) -> Option<T>) -> Option<Memo<T>>
where
    T: Clone + PartialEq + Send + Sync + 'static,
{
    let revision = Live::current().view;
    let first = decode(revision.read_untracked().as_ref()?)?;
    Some(Memo::new(move |last: Option<&T>| {
        let revision = revision.read();
        let decoded = last.and_then(|_| decode(revision.as_ref()?));
        decoded.unwrap_or_else(|| last.unwrap_or(&first).clone())
    }))
}
