//! The task that recomputes one page's view whenever its region changes, and publishes it to the subscribers.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_present::{ViewCache, parse_past_time, view_with_cache};
use plimsoll_runtime::region::Region;
use plimsoll_runtime::regions::RegionHandle;
use plimsoll_runtime::sampler::LEASE_RENEWAL_INTERVAL;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::api::{Headline, Role};
use plimsoll_shared::domain::Status;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::{CompareQuery, PageRoute, PageUrl, PlanQuery};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::app::App;
use super::error::ApiResult;
use super::live::{EncodedRevision, RevisionReceiver, RevisionSender, Topic};
use super::workers::WorkerPool;

/// The shortest time between two revisions, so that a burst of events becomes one patch.
const MIN_PUBLISH_INTERVAL: Duration = Duration::from_millis(40);
/// How often a page tries again to get a planner permit.
const PLANNER_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The result of computing a view once.
struct Rendered {
    /// The new revision, or `None` if the view has not changed.
    revision: Option<EncodedRevision>,
    cache: ViewCache,
    /// The view shows measured usage.
    has_probes: bool,
    /// How long until the view changes only because time has passed, as when a grace period ends.
    text_expires_in: Option<Duration>,
    /// How long until the cache should be rebuilt.
    cache_expires_in: Option<Duration>,
}

/// A reason to show a message instead of the page's content.
#[derive(Clone, Copy)]
enum Placeholder {
    UnknownRegion,
    PlannerBusy,
}

impl App {
    /// Subscribes to a page's view. The receiver starts as changed, and holds `None` until the first revision is ready.
    pub(super) fn subscribe(self: &Arc<Self>, topic: Topic) -> RevisionReceiver {
        self.hub.join(topic, |topic, sender| self.clone().publish(topic, sender))
    }

    /// Publishes revisions for as long as the topic has subscribers.
    async fn publish(self: Arc<Self>, topic: Topic, sender: RevisionSender) -> ApiResult<()> {
        let (url, audience) = &topic;
        let own_pool = WorkerPool::for_page(url, audience.role);
        // A token that cannot read nodes gets no plans, so it never needs the planner.
        let needs_planner = own_pool.uses_planner() && audience.reads.nodes;
        // The default plan is shared by everyone who opens the page, so it is never turned away.
        let default_plan = PageUrl { region: url.region.clone(), ..PageRoute::Rebalance(PlanQuery::default()).into() };
        let needs_permit = needs_planner && *url != default_plan;
        let mut planner_permit = None;
        let mut cache = ViewCache::default();
        let mut cache_rebuild = JoinSet::new();
        while !self.hub.remove_if_unused(&topic, &sender) {
            if needs_permit && planner_permit.is_none() {
                planner_permit = self.workers.try_reserve_page(own_pool, audience.role);
            }
            let planner_is_busy = needs_permit && planner_permit.is_none();
            let may_use_planner = needs_planner && !planner_is_busy;
            let pool = if own_pool.uses_planner() && !may_use_planner { WorkerPool::Views } else { own_pool };

            // Look the region up each time: an unknown region may be listed in the home region's next response.
            let (handle, placeholder) = match self.regions.get(url.region.as_deref()) {
                Some(handle) => (handle, planner_is_busy.then_some(Placeholder::PlannerBusy)),
                None => (self.regions.home().clone(), Some(Placeholder::UnknownRegion)),
            };
            let region = handle.region.clone();
            if let Some(at) = latest_time(url, region.now()) {
                region.wait_until_recorded(at).await;
            }
            let mut changes = region.watch();
            let mut history = region.watch_history();
            let mut readings = region.watch_readings();
            let started_at = Instant::now();

            let rendering = {
                let previous = sender.borrow().clone();
                let topic = topic.clone();
                let cache = std::mem::take(&mut cache);
                self.workers
                    .run(pool, move |options| render(&handle, &topic, options, placeholder, previous.as_deref(), cache))
            };
            // If the page is closed while it waits for a worker, it leaves the queue. A search is cancelled.
            let rendered = tokio::select! {
                rendered = rendering => rendered?,
                () = sender.closed() => continue,
            };
            cache = rendered.cache;
            if let Some(revision) = rendered.revision {
                sender.send_replace(Some(Arc::new(revision)));
            }
            if cache.is_final() {
                planner_permit = None;
                sender.closed().await;
                continue;
            }
            if rendered.cache_expires_in == Some(Duration::ZERO) && cache_rebuild.is_empty() {
                cache_rebuild.spawn(self.clone().rebuild_cache(region, topic.clone()));
            }

            let timers = [
                rendered.text_expires_in,
                rendered.cache_expires_in.filter(|_| cache_rebuild.is_empty()),
                planner_is_busy.then_some(PLANNER_RETRY_INTERVAL),
            ];
            let next_timer = timers.into_iter().flatten().min();
            // The overview refreshes on a timer, because its timeline and its usage data can wait.
            let is_overview = url.route == PageRoute::Overview;
            let follows_usage = rendered.has_probes && !is_overview;
            let is_history_page = matches!(url.route, PageRoute::History(_) | PageRoute::Gap { .. });
            let has_own_history =
                matches!(url.route, PageRoute::Job(_) | PageRoute::JobCoverage(_) | PageRoute::Node(_));
            let follows_history = is_history_page || has_own_history || pool == WorkerPool::Past;
            let data_changed = async {
                tokio::select! {
                    _ = changes.changed(), if !is_history_page => {}
                    _ = history.changed(), if follows_history => {}
                    _ = timeout(LEASE_RENEWAL_INTERVAL, readings.changed()), if follows_usage => {}
                    () = sleep(LEASE_RENEWAL_INTERVAL), if is_overview || is_history_page => {}
                }
            };
            // Rest at least as long as the rendering took, so that one page cannot keep a worker busy.
            let rest = MIN_PUBLISH_INTERVAL.max(started_at.elapsed());
            tokio::select! {
                _ = async { tokio::join!(data_changed, sleep(rest)) } => {}
                () = sleep(next_timer.unwrap_or_default()), if next_timer.is_some() => {}
                Some(rebuilt) = cache_rebuild.join_next() => {
                    cache = rebuilt.ok().and_then(Result::ok).unwrap_or_default();
                }
                () = sender.closed() => {}
            }
        }
        Ok(())
    }

    /// Rebuilds the cache in its own task, so that the page keeps getting updates in the meantime.
    async fn rebuild_cache(self: Arc<Self>, region: Arc<Region>, (url, audience): Topic) -> ApiResult<ViewCache> {
        let rebuild = move |options: &PlanOptions| ViewCache::rebuild(&region.state(), &audience, &url, options);
        self.workers.run(WorkerPool::Views, rebuild).await
    }
}

fn render(
    handle: &RegionHandle,
    (url, audience): &Topic,
    plan_options: &PlanOptions,
    placeholder: Option<Placeholder>,
    previous: Option<&EncodedRevision>,
    mut cache: ViewCache,
) -> Rendered {
    let state = handle.region.state();
    let headline = placeholder.and_then(|placeholder| placeholder.headline(&state, url));
    // A placeholder needs only the header and banners, and the not-found page is the cheapest way to get them.
    let url = if headline.is_some() { &PageRoute::NotFound.into() } else { url };
    let (mut view, probes) = view_with_cache(&mut cache, &state, audience, url, plan_options);
    if let Some(headline) = headline
        && audience.role != Role::Unauthenticated
    {
        view.page = Page::Blank(headline);
    }
    handle.request_probes(&probes);
    Rendered {
        revision: EncodedRevision::after(previous, view),
        has_probes: !probes.is_empty(),
        text_expires_in: state.next_grace_expiry().map(|at| at.since(state.now)),
        cache_expires_in: cache.refresh_at().map(|at| at.since(state.now)),
        cache,
    }
}

/// The latest past moment that a page shows, if its URL has a valid one.
fn latest_time(url: &PageUrl, now: Timestamp) -> Option<Timestamp> {
    let typed = match &url.route {
        PageRoute::Compare(CompareQuery { from, to }) => to.as_ref().or(from.as_ref()),
        _ => url.at.as_ref(),
    };
    parse_past_time("at", typed?, now).ok()
}

impl Placeholder {
    /// The message to show. Returns `None` until Nomad has answered once, because the page then says so itself.
    fn headline(self, state: &RegionState, url: &PageUrl) -> Option<Headline> {
        if state.region.is_empty() {
            return None;
        }
        Some(match self {
            Self::UnknownRegion => {
                let headline = format!("There is no region {}", url.region.as_deref().unwrap_or_default());
                Headline::new(Status::Unknown, headline, "Check the link, or pick a region above.")
            }
            Self::PlannerBusy => {
                let detail =
                    "Too many different plans or what-ifs are open. This page will load as soon as one is closed.";
                Headline::new(Status::Busy, "The planner is busy", detail)
            }
        })
    }
}
