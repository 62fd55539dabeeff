//! Keeps one topic's view up with its region.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::state::RegionState;
use plimsoll_present::{self, ViewCache};
use plimsoll_runtime::region::Region;
use plimsoll_runtime::regions::RegionHandle;
use plimsoll_runtime::sampler::LEASE_RENEWAL_INTERVAL;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::api::{Headline, Role};
use plimsoll_shared::domain::Status;
use plimsoll_shared::url::{PageRoute, PageUrl};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::encoding::EncodedRevision;
use super::hub::{RevisionSender, Topic};
use crate::http::App;
use crate::http::error::ApiResult;
use crate::http::workers::Pool;

/// The least time between two editions, so that a burst of events makes one patch.
const MIN_PUBLISH_INTERVAL: Duration = Duration::from_millis(40);
/// How often a page that the planner has turned away asks again.
const PLANNER_RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// What comes of one look at the region.
struct Rendered {
    /// Unset if the view is as before.
    revision: Option<EncodedRevision>,
    cache: ViewCache,
    has_probes: bool,
    /// How long until time alone changes its words, and until its recall is due.
    text_expires_in: Option<Duration>,
    cache_expires_in: Option<Duration>,
}

impl App {
    /// Runs for as long as the topic has readers.
    pub(crate) async fn publish(self: Arc<Self>, topic: Topic, editions: RevisionSender) -> ApiResult<()> {
        // Without nodes there is nothing to plan.
        let lane = if topic.1.reads.nodes { Pool::for_page(&topic.0.route) } else { Pool::Views };
        let mut place = None;
        let mut recall = ViewCache::default();
        let mut renewal = JoinSet::new();
        while !self.hub.remove_if_unused(&topic, &editions) {
            if lane == Pool::Planner && place.is_none() {
                place = self.workers.try_reserve_page();
            }
            let is_turned_away = lane == Pool::Planner && place.is_none();
            // A region that is unknown now may be known after the home region's next answer.
            let named = self.regions.get(topic.0.region.as_deref());
            let served = named.as_ref().unwrap_or(self.regions.home()).clone();
            let region = served.region.clone();
            let mut changes = region.watch();
            let mut readings = region.watch_readings();
            let began = Instant::now();
            let previous = editions.borrow().clone();
            let asked = topic.clone();
            let kept = std::mem::take(&mut recall);
            let look = self.run_blocking(if is_turned_away { Pool::Views } else { lane }, move |app| {
                let stand_in = |situation: &_| placeholder(situation, &asked.0, named.is_some(), is_turned_away);
                app.render(&served, &asked, stand_in, previous.as_deref(), kept)
            });
            // A page that is closed while it waits gives up its turn.
            let look = tokio::select! {
                look = look => look,
                () = editions.closed() => continue,
            };
            let Rendered { revision, cache: kept, has_probes, text_expires_in, cache_expires_in } = look?;
            recall = kept;
            revision.into_iter().for_each(|revision| drop(editions.send_replace(Some(Arc::new(revision)))));
            if cache_expires_in == Some(Duration::ZERO) && renewal.is_empty() {
                renewal.spawn(self.clone().rebuild_cache(region, topic.clone()));
            }
            let alarms = [
                text_expires_in,
                cache_expires_in.filter(|_| renewal.is_empty()),
                is_turned_away.then_some(PLANNER_RETRY_INTERVAL),
            ];
            let alarm = alarms.into_iter().flatten().min();

            // Its timeline wakes nobody, and its readings can wait a few seconds.
            let is_overview = topic.0.route == PageRoute::Overview;
            let news = async {
                tokio::select! {
                    _ = changes.changed() => {}
                    _ = timeout(LEASE_RENEWAL_INTERVAL, readings.changed()), if has_probes && !is_overview => {}
                    () = sleep(LEASE_RENEWAL_INTERVAL), if is_overview => {}
                }
            };
            tokio::select! {
                _ = async { tokio::join!(news, sleep(MIN_PUBLISH_INTERVAL.max(began.elapsed()))) } => {}
                () = sleep(alarm.unwrap_or_default()), if alarm.is_some() => {}
                Some(renewed) = renewal.join_next() => recall = renewed.ok().and_then(Result::ok).unwrap_or_default(),
                () = editions.closed() => {}
            }
        }
        Ok(())
    }

    fn render(
        &self,
        RegionHandle { region, sampler, .. }: &RegionHandle,
        (link, audience): &Topic,
        stand_in: impl FnOnce(&RegionState) -> Option<Headline>,
        previous: Option<&EncodedRevision>,
        mut cache: ViewCache,
    ) -> Rendered {
        let situation = region.state();
        let stand_in = stand_in(&situation);
        let link = if stand_in.is_some() { &PageRoute::NotFound.into() } else { link };
        let (mut view, probes) =
            plimsoll_present::view_with_cache(&mut cache, &situation, audience, link, &self.plan_options);
        view.page = stand_in.filter(|_| audience.role != Role::Unauthenticated).map_or(view.page, Page::Blank);
        sampler.request(&probes);
        let [text_expires_in, cache_expires_in] =
            [situation.next_grace_expiry(), cache.refresh_at()].map(|at| Some(at?.since(situation.now)));
        Rendered {
            revision: EncodedRevision::after(previous, view),
            cache,
            has_probes: !probes.is_empty(),
            text_expires_in,
            cache_expires_in,
        }
    }

    /// The page goes on following each change meanwhile.
    async fn rebuild_cache(self: Arc<Self>, region: Arc<Region>, (link, audience): Topic) -> ApiResult<ViewCache> {
        let afresh = move |app: &App| ViewCache::rebuild(&region.state(), &audience, &link, &app.plan_options);
        self.run_blocking(Pool::Views, afresh).await
    }
}

/// What a page says in place of its content.
fn placeholder(
    situation: &RegionState,
    link: &PageUrl,
    region_is_known: bool,
    is_turned_away: bool,
) -> Option<Headline> {
    if situation.region.is_empty() {
        return None;
    }
    let headline = format!("There is no region {}", link.region.as_deref().unwrap_or_default());
    let unknown = Headline::new(Status::Unknown, headline, "Check the link, or pick a region above.");
    let detail = "Too many different plans are open. This page fills in as soon as one is closed.";
    (!region_is_known)
        .then_some(unknown)
        .or(is_turned_away.then(|| Headline::new(Status::Busy, "The planner is busy", detail)))
}
