//! The frame around every page: the top bar, the banners and the shared dialogs.

mod banners;
mod search;
mod session;

use leptos::prelude::*;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::url::{PageRoute, PageUrl, PlanQuery};

use self::banners::Banners;
use self::search::SearchBox;
use self::session::{Account, SignInDialog};
pub use self::session::{SignIn, door};
use crate::components::{Evaluator, tone_class};
use crate::live::{Line, Live};
use crate::router::{Router, address};
use crate::theme::Themes;

#[component]
pub fn Shell(children: Children) -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    provide_context(SignIn::install(live, router));
    let evaluator = Evaluator::new();
    provide_context(evaluator);
    // This is read once, because navigation never switches between an embedded page and a normal one.
    let embed = untrack(|| router.link()).embed;
    view! {
        {(!embed).then(TopBar)}
        <Banners />
        <main class:stale=move || live.is_stale() class:embed=embed>
            {children()}
        </main>
        {embed.then(Imprint)}
        {(!embed).then(|| (evaluator.dialog(), SignInDialog()))}
    }
}

/// The footer that replaces the top bar on an embedded page.
#[component]
fn Imprint() -> impl IntoView {
    let router = Router::current();
    view! {
        <footer class="imprint">
            <Pulse />
            <a href=move || address(PageUrl { embed: false, ..router.link() })>"Open in Plimsoll"</a>
        </footer>
    }
}

#[component]
fn TopBar() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let themes = Themes::current();
    let is_inside = move || live.role() != Some(Role::Unauthenticated);
    // Every tab except the overview needs permission to read nodes.
    let reads_nodes = move || live.frame.read().as_ref().is_none_or(|frame| frame.reads.nodes);
    view! {
        <header class="top">
            <a class="brand" href=move || address(router.link().with_route(PageRoute::Overview))>
                <svg viewBox="0 0 28 20" aria-hidden="true">
                    <circle cx="14" cy="10" r="7.5" />
                    <path d="M1 10h26" />
                </svg>
                "Plimsoll"
            </a>
            <Show when=reads_nodes>
                <Tabs />
            </Show>
            <div class="top-end">
                <Show when=is_inside>
                    <SearchBox />
                </Show>
                <RegionPicker />
                <Pulse />
                <button
                    class="icon-button"
                    aria-label="Switch between light and dark"
                    on:click=move |_| themes.toggle()
                >
                    <svg viewBox="0 0 16 16" aria-hidden="true">
                        <circle cx="8" cy="8" r="6.25" fill="none" stroke="currentColor" stroke-width="1.5" />
                        <path d="M8 2a6 6 0 0 1 0 12z" fill="currentColor" />
                    </svg>
                </button>
                <Account />
            </div>
        </header>
    }
}

/// The route of the tab that a page belongs to.
fn section(place: PageRoute) -> PageRoute {
    match place {
        PageRoute::JobCoverage(_) => PageRoute::Coverage,
        PageRoute::WhatIf(_) | PageRoute::Drain(_) => PageRoute::Drain(Vec::new()),
        PageRoute::Node(_) | PageRoute::Job(_) | PageRoute::Alloc(_) => PageRoute::Placement,
        PageRoute::Rebalance(_) | PageRoute::Runs | PageRoute::Run(_) => PageRoute::Rebalance(PlanQuery::default()),
        PageRoute::Scheduler(_) => PageRoute::Scheduler([].into()),
        other => other,
    }
}

#[component]
fn Tabs() -> impl IntoView {
    let router = Router::current();
    let tab = move |label: &'static str, place: PageRoute| {
        let target = place.clone();
        view! {
            <a
                href=move || address(router.link().with_route(target.clone()))
                aria-current=move || (section(router.link().route) == place).then_some("page")
            >
                {label}
            </a>
        }
    };
    view! {
        <nav class="tabs" aria-label="Pages">
            {tab("Overview", PageRoute::Overview)}
            {tab("Placement", PageRoute::Placement)}
            {tab("Coverage", PageRoute::Coverage)}
            {tab("Rebalance", PageRoute::Rebalance(PlanQuery::default()))}
            {tab("What if", PageRoute::Drain(Vec::new()))}
            {tab("Scheduler", PageRoute::Scheduler([].into()))}
        </nav>
    }
}

/// Shows the region's name, or a drop-down list if there are several regions.
#[component]
fn RegionPicker() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let known = Memo::new(move |_| live.frame.get().map(|frame| (frame.region, frame.regions)).unwrap_or_default());
    let shown = move || router.link().region.unwrap_or(known.get().0);
    let pick = move |event| {
        // Go to the tab's main page, because a node, a job or a run of this region does not exist in another.
        let place = section(router.link().route);
        let place =
            if matches!(place, PageRoute::NotFound | PageRoute::Invalid { .. }) { PageRoute::Overview } else { place };
        router.go(PageUrl { region: Some(event_target_value(&event)), ..place.into() });
    };
    move || match known.get() {
        (_, regions) if regions.len() > 1 => {
            let options = regions.into_iter().map(|name| {
                view! {
                    <option value=name.clone() selected=name == shown()>
                        {name.clone()}
                    </option>
                }
            });
            view! {
                <select class="region" aria-label="Region" on:change=pick>
                    {options.collect_view()}
                </select>
            }
            .into_any()
        }
        (region, _) if region.is_empty() => ().into_any(),
        (region, _) => {
            let home = address(PageUrl::default());
            view! {
                <a class="region" title="Region" href=home>
                    {region}
                </a>
            }
            .into_any()
        }
    }
}

/// The state of the data in one word, such as "live", "polling" or "stale".
#[component]
fn Pulse() -> impl IntoView {
    let live = Live::current();
    let state = Memo::new(move |_| {
        match (live.line.get(), live.frame.get().map(|frame| frame.sync_status).unwrap_or_default()) {
            (Line::Lost(_), _) => (Status::Bad, "offline"),
            (_, SyncStatus::Connecting) => (Status::Busy, "connecting"),
            (_, SyncStatus::Unreachable { since: None, .. }) => (Status::Bad, "no data"),
            (_, SyncStatus::Unreachable { .. }) => (Status::Bad, "stale"),
            (_, SyncStatus::Snapshot { .. }) => (Status::Neutral, "snapshot"),
            (_, SyncStatus::Demo) => (Status::Warning, "demo"),
            (Line::Polling, _) | (_, SyncStatus::Polling { .. }) => (Status::Warning, "polling"),
            (Line::Socket, SyncStatus::Streaming) => (Status::Good, "live"),
        }
    });
    // A user who has not signed in learns nothing about Nomad, so the badge shows only if the connection is lost.
    let is_told = move || live.role() != Some(Role::Unauthenticated) || state.get().0 == Status::Bad;
    view! {
        <Show when=is_told>
            <span class=move || format!("pulse {}", tone_class(state.get().0)) role="status">
                {move || state.get().1}
            </span>
        </Show>
    }
}
