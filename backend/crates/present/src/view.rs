//! Builds the entire view of a URL: its page in the present or in the past, with what surrounds it.

use std::borrow::Cow;

use plimsoll_cluster::usage::readings::Probes;
use plimsoll_engine::events::timeline_values;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::pages::{Page, View};
use plimsoll_shared::api::{Headline, Role, Timeline};
use plimsoll_shared::domain::{Status, SyncStatus, TimelinePoint};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{PageRoute, PageUrl};

use crate::access::signed_out;
use crate::pages::chrome::chrome;
use crate::pages::long_lists;
use crate::past::{parse_past_time, state_at};
use crate::{Audience, Presenter, ViewCache};

/// Builds the view of one URL for one audience, without a cache. Also returns the readings that it needs polled.
pub fn view(state: &RegionState, audience: &Audience, url: &PageUrl, plan_options: &PlanOptions) -> (View, Probes) {
    view_with_cache(&mut ViewCache::default(), state, audience, url, plan_options)
}

/// Builds a view like [`view`], reusing and updating what the previous view of the page has cached.
pub fn view_with_cache(
    cache: &mut ViewCache,
    live: &RegionState,
    caller: &Audience,
    url: &PageUrl,
    plan_options: &PlanOptions,
) -> (View, Probes) {
    if caller.role == Role::Unauthenticated {
        return (signed_out::view(live, caller), Probes::new());
    }
    let at = url.at.as_deref().map(|typed| parse_past_time("at", typed, live.now)).transpose();
    let (state, refusal) = match &at {
        Ok(None) => (Cow::Borrowed(live), None),
        Ok(Some(at)) => {
            let (state, refusal) = past_state(live, *at, &url.route);
            (Cow::Owned(state), refusal)
        }
        Err(error) => (Cow::Borrowed(live), Some(error.headline())),
    };
    let at = at.ok().flatten();
    // Without a state, it is not known which namespaces were in use.
    let audience = &caller.effective_in(if refusal.is_some() { live } else { &state });
    let state = &*audience.restrict(&state);
    *cache = std::mem::take(cache).keep_usable(audience, state.now);

    let mut history = None;
    let mut selected_node = None;
    let mut probes = Probes::new();
    let mut page = match (refusal, Presenter::new(state, audience, plan_options)) {
        (Some(refusal), _) => Page::Blank(refusal),
        (None, None) => Page::Blank(no_data_headline(&state.sync_status)),
        (None, Some(presenter)) => {
            presenter.cache.replace(std::mem::take(cache));
            let page = presenter.page(url);
            let selected = url.node.as_deref().filter(|_| matches!(page, Page::Placement(_)));
            selected_node = selected.map(|name| presenter.node_page(name));
            history = presenter.cached_subject_history(|| presenter.subject_history(&url.route));
            probes = presenter.probes();
            *cache = presenter.cache.take();
            page
        }
    };
    let mut timeline = timeline(cache, live, caller, (url, at), plan_options);
    if let (Some(Timeline { points, .. }), Some(at), Some(analysis)) = (&mut timeline, at, &state.analysis) {
        // The chart's points are samples. Its figures for this moment must be those of the page.
        let point = TimelinePoint { at, level: timeline_values(analysis) };
        points.insert(points.partition_point(|earlier| earlier.at <= at), point);
    }
    let is_rebuilt =
        (at.is_some() && state.analysis.is_some()) || matches!(&page, Page::Compare(page) if page.report.is_some());
    if is_rebuilt {
        *cache = ViewCache::for_final_view();
    }
    let omitted_rows = if url.all_rows { Vec::new() } else { long_lists::shorten(&mut page) };
    (View { chrome: chrome(state, audience), page, timeline, history, selected_node, omitted_rows }, probes)
}

/// The state at a time, or else an empty one and the reason.
fn past_state(live: &RegionState, at: Timestamp, route: &PageRoute) -> (RegionState, Option<Headline>) {
    if route.prepares_a_change() {
        let detail = "It prepares a change to the cluster. Go back to the present to use it.";
        let refusal = Headline::new(Status::Neutral, "This page does not exist in the past", detail);
        return (live.without_data_at(at), Some(refusal));
    }
    state_at(live, at).map_or_else(|error| (live.without_data_at(at), Some(error.headline())), |state| (state, None))
}

/// The timeline of a page that has one. It goes on to the present, whatever moment the page shows.
fn timeline(
    cache: &mut ViewCache,
    live: &RegionState,
    caller: &Audience,
    (url, at): (&PageUrl, Option<Timestamp>),
    plan_options: &PlanOptions,
) -> Option<Timeline> {
    let is_shown = matches!(url.route, PageRoute::Overview | PageRoute::History(_))
        || (at.is_some() && url.has_past() && !url.embed);
    if !is_shown || url.wall || !caller.reads.nodes {
        return None;
    }
    let audience = caller.effective_in(live);
    let live = audience.restrict(live);
    let presenter = Presenter::new(&live, &audience, plan_options)?;
    cache.timeline(&live, || presenter.timeline(url.range, at).ok().filter(|timeline| timeline.began.is_some()))
}

fn no_data_headline(sync_status: &SyncStatus) -> Headline {
    match sync_status {
        SyncStatus::Unreachable { .. } => Headline::new(
            Status::Unknown,
            "There is no cluster data yet",
            "This page loads automatically as soon as Nomad responds.",
        ),
        _ => Headline::new(Status::Busy, "Reading the cluster…", "This takes a few seconds on a large cluster."),
    }
}
