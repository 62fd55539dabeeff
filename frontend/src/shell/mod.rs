//! The frame around every page: the top bar, the banners, the timeline and the shared dialogs.

mod account;
mod banners;
mod search;
mod timeline;

use leptos::prelude::*;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Status, SyncStatus};
use plimsoll_shared::live::ViewRevision;
use plimsoll_shared::url::{DrainQuery, EventsQuery, JobsQuery, MaintenanceQuery, PageRoute, PageUrl, PlanQuery};
use wasm_split_helpers::wasm_split;

use self::account::{Account, SignInDialog};
use self::banners::Banners;
use self::search::SearchBox;
use crate::components::{ReevaluateDialog, status_class, subject_history};
use crate::lazy::{Loaded, lazy_once};
use crate::live::{Live, Transport};
use crate::router::{Router, with_base_path};
use crate::session::SignIn;
use crate::theme::ThemeState;

#[component]
pub fn Shell(children: Children) -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let sign_in = SignIn::install(live, router);
    provide_context(sign_in);
    let reevaluate = ReevaluateDialog::new();
    provide_context(reevaluate);
    // This is read once, because navigation never switches between an embedded page and a normal one.
    let PageUrl { embed, wall, .. } = untrack(|| router.url());
    let view_has = move |part: fn(&ViewRevision) -> bool| live.view.read().as_ref().is_some_and(part);
    view! {
        {(!embed).then(TopBar)}
        <Banners />
        <main
            class:stale=move || live.is_stale()
            class:past=move || live.is_past()
            class:embed=embed
            class:wall=wall
            aria-busy=move || live.is_pending.get().then_some("true")
        >
            {children()}
            {lazy_once(move || view_has(ViewRevision::has_history), load_subject_history)}
            {lazy_once(move || view_has(ViewRevision::has_timeline), load_timeline)}
        </main>
        {embed.then(EmbedFooter)}
        {reevaluate.view()}
        {lazy_once(move || !embed && sign_in.open.get(), load_sign_in_dialog)}
    }
}

#[wasm_split(pages, fallible)]
fn load_subject_history() -> Loaded {
    Ok(|()| subject_history().into_any())
}

#[wasm_split(overview, fallible)]
fn load_timeline() -> Loaded {
    Ok(|()| timeline::card().into_any())
}

#[wasm_split(sign_in, fallible)]
fn load_sign_in_dialog() -> Loaded {
    Ok(|()| SignInDialog().into_any())
}

/// The footer that replaces the top bar on an embedded page.
#[component]
fn EmbedFooter() -> impl IntoView {
    let router = Router::current();
    view! {
        <footer class="embed-footer">
            <ConnectionBadge />
            <a href=move || with_base_path(PageUrl { embed: false, wall: false, ..router.url() })>"Open in Plimsoll"</a>
        </footer>
    }
}

#[component]
fn TopBar() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let themes = ThemeState::current();
    let is_authenticated = move || live.role() != Some(Role::Unauthenticated);
    // Every tab except the overview needs permission to read nodes.
    let reads_nodes = move || live.chrome.read().as_ref().is_none_or(|chrome| chrome.reads.nodes);
    view! {
        <header class="top">
            <a class="brand" href=move || with_base_path(router.url().with_route(PageRoute::Overview))>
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
                <Show when=is_authenticated>
                    <SearchBox />
                </Show>
                <RegionPicker />
                <ConnectionBadge />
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
                <a
                    class="icon-button"
                    aria-label="Help for this page"
                    title="Help for this page"
                    target="_blank"
                    href=move || with_base_path(format!("/help/{}", router.url().route.help_topic()))
                >
                    <svg viewBox="0 0 16 16" aria-hidden="true" class="outline">
                        <circle cx="8" cy="8" r="6.75" />
                        <path d="M6.1 6.3a1.9 1.9 0 1 1 2.9 1.6C8.4 8.3 8 8.6 8 9.1M8 11.4v.1" />
                    </svg>
                </a>
                <Account />
            </div>
        </header>
    }
}

#[component]
fn Tabs() -> impl IntoView {
    let router = Router::current();
    let tab = move |label: &'static str, route: PageRoute| {
        let target = route.clone();
        view! {
            <a
                href=move || with_base_path(router.url().with_route(target.clone()))
                aria-current=move || (router.url().route.tab().as_ref() == Some(&route)).then_some("page")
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
            {tab("Jobs", PageRoute::Jobs(JobsQuery::default()))}
            {tab("History", PageRoute::History(EventsQuery::default()))}
            {tab("Rebalance", PageRoute::Rebalance(PlanQuery::default()))}
            {tab("Maintenance", PageRoute::MaintenancePlan(MaintenanceQuery::default()))}
            {tab("What if", PageRoute::Drain(DrainQuery::default()))}
            {tab("Scheduler", PageRoute::Scheduler([].into()))}
        </nav>
    }
}

/// Shows the region's name, or a drop-down list if there are several regions.
#[component]
fn RegionPicker() -> impl IntoView {
    let live = Live::current();
    let router = Router::current();
    let known_regions =
        Memo::new(move |_| live.chrome.get().map(|chrome| (chrome.region, chrome.regions)).unwrap_or_default());
    let shown = move || router.url().region.unwrap_or(known_regions.get().0);
    let pick = move |event| {
        // Go to the tab's main page, because a node, a job or a run of this region does not exist in another.
        let route = router.url().route.tab().unwrap_or(PageRoute::Overview);
        router.navigate(PageUrl { region: Some(event_target_value(&event)), ..route.into() });
    };
    move || match known_regions.get() {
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
            let home = with_base_path(PageUrl::default());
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
fn ConnectionBadge() -> impl IntoView {
    let live = Live::current();
    let state = Memo::new(move |_| {
        match (live.transport.get(), live.chrome.get().map(|chrome| chrome.sync_status).unwrap_or_default()) {
            (Transport::Lost(_), _) => (Status::Bad, "offline"),
            (_, SyncStatus::Connecting) => (Status::Busy, "connecting"),
            (_, SyncStatus::Unreachable { since: None, .. }) => (Status::Bad, "no data"),
            (_, SyncStatus::Unreachable { .. }) => (Status::Bad, "stale"),
            (_, SyncStatus::Snapshot { .. }) => (Status::Neutral, "snapshot"),
            (_, SyncStatus::Past { .. }) => (Status::Unknown, "past"),
            (_, SyncStatus::Demo) => (Status::Warning, "demo"),
            (Transport::Polling, _) | (_, SyncStatus::Polling { .. }) => (Status::Warning, "polling"),
            (Transport::Socket, SyncStatus::Streaming) => (Status::Good, "live"),
        }
    });
    // A user who has not signed in learns nothing about Nomad, so the badge shows only if the connection is lost.
    let is_shown = move || live.role() != Some(Role::Unauthenticated) || state.get().0 == Status::Bad;
    view! {
        <Show when=is_shown>
            <span class=move || format!("connection {}", status_class(state.get().0)) role="status">
                {move || state.get().1}
            </span>
        </Show>
    }
}
