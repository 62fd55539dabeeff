//! Keeps one topic's view up with its region.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_engine::state::Situation;
use plimsoll_present::{self, Recall};
use plimsoll_runtime::region::Region;
use plimsoll_runtime::regions::Served;
use plimsoll_runtime::sampler::RENEWAL;
use plimsoll_shared::api::pages::Page;
use plimsoll_shared::api::{Answer, Role};
use plimsoll_shared::domain::Tone;
use plimsoll_shared::url::{Link, Place};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::hub::{Editions, Topic};
use super::issue::Issue;
use crate::http::App;
use crate::http::error::ApiResult;
use crate::http::lanes::Lane;

/// The least time between two editions, so that a burst of events makes one patch.
const BREATH: Duration = Duration::from_millis(40);
/// How often a page that the planner has turned away asks again.
const RETRY: Duration = Duration::from_secs(1);

/// What comes of one look at the region.
struct Look {
    /// Unset if the view is as before.
    issue: Option<Issue>,
    recall: Recall,
    has_probes: bool,
    /// How long until time alone changes its words, and until its recall is due.
    rewording: Option<Duration>,
    due: Option<Duration>,
}

impl App {
    /// Runs for as long as the topic has readers.
    pub(crate) async fn publish(self: Arc<Self>, topic: Topic, editions: Editions) -> ApiResult<()> {
        // Without nodes there is nothing to plan.
        let (lane, mut place) = (if topic.1.reads.nodes { Lane::of(&topic.0.place) } else { Lane::Views }, None);
        let (mut recall, mut renewal) = (Recall::default(), JoinSet::new());
        while !self.hub.retires(&topic, &editions) {
            if lane == Lane::Searches && place.is_none() {
                place = self.lanes.admit_page();
            }
            let is_turned_away = lane == Lane::Searches && place.is_none();
            // A region that is unknown now may be known after the home region's next answer.
            let named = self.regions.get(topic.0.region.as_deref());
            let served = named.as_ref().unwrap_or(self.regions.home()).clone();
            let region = served.region.clone();
            let (mut changes, mut readings, began) = (region.watch(), region.watch_readings(), Instant::now());
            let (previous, asked, kept) = (editions.borrow().clone(), topic.clone(), std::mem::take(&mut recall));
            let look = self.work(if is_turned_away { Lane::Views } else { lane }, move |app| {
                let stand_in = |situation: &_| stand_in(situation, &asked.0, named.is_some(), is_turned_away);
                app.look(&served, &asked, stand_in, previous.as_deref(), kept)
            });
            // A page that is closed while it waits gives up its turn.
            let look = tokio::select! {
                look = look => look,
                () = editions.closed() => continue,
            };
            let Look { issue, recall: kept, has_probes, rewording, due } = look?;
            recall = kept;
            issue.into_iter().for_each(|issue| drop(editions.send_replace(Some(Arc::new(issue)))));
            if due == Some(Duration::ZERO) && renewal.is_empty() {
                renewal.spawn(self.clone().recall_afresh(region, topic.clone()));
            }
            let alarms = [rewording, due.filter(|_| renewal.is_empty()), is_turned_away.then_some(RETRY)];
            let alarm = alarms.into_iter().flatten().min();

            // Its timeline wakes nobody, and its readings can wait a few seconds.
            let is_overview = topic.0.place == Place::Overview;
            let news = async {
                tokio::select! {
                    _ = changes.changed() => {}
                    _ = timeout(RENEWAL, readings.changed()), if has_probes && !is_overview => {}
                    () = sleep(RENEWAL), if is_overview => {}
                }
            };
            tokio::select! {
                _ = async { tokio::join!(news, sleep(BREATH.max(began.elapsed()))) } => {}
                () = sleep(alarm.unwrap_or_default()), if alarm.is_some() => {}
                Some(renewed) = renewal.join_next() => recall = renewed.ok().and_then(Result::ok).unwrap_or_default(),
                () = editions.closed() => {}
            }
        }
        Ok(())
    }

    fn look(
        &self,
        Served { region, sampler, .. }: &Served,
        (link, audience): &Topic,
        stand_in: impl FnOnce(&Situation) -> Option<Answer>,
        previous: Option<&Issue>,
        mut recall: Recall,
    ) -> Look {
        let situation = region.situation();
        let stand_in = stand_in(&situation);
        let link = if stand_in.is_some() { &Place::Nowhere.into() } else { link };
        let (mut view, probes) = plimsoll_present::view_again(&mut recall, &situation, audience, link, &self.planning);
        view.page = stand_in.filter(|_| audience.role != Role::Stranger).map_or(view.page, Page::Blank);
        sampler.want(&probes);
        let [rewording, due] = [situation.next_rewording(), recall.due()].map(|at| Some(at?.since(situation.now)));
        Look { issue: Issue::following(previous, view), recall, has_probes: !probes.is_empty(), rewording, due }
    }

    /// The page goes on following each change meanwhile.
    async fn recall_afresh(self: Arc<Self>, region: Arc<Region>, (link, audience): Topic) -> ApiResult<Recall> {
        let afresh = move |app: &App| Recall::afresh(&region.situation(), &audience, &link, &app.planning);
        self.work(Lane::Views, afresh).await
    }
}

/// What a page says in place of its content.
fn stand_in(situation: &Situation, link: &Link, region_is_known: bool, is_turned_away: bool) -> Option<Answer> {
    if situation.region.is_empty() {
        return None;
    }
    let headline = format!("There is no region {}", link.region.as_deref().unwrap_or_default());
    let unknown = Answer::new(Tone::Unknown, headline, "Check the link, or pick a region above.");
    let detail = "Too many different plans are open. This page fills in as soon as one is closed.";
    (!region_is_known)
        .then_some(unknown)
        .or(is_turned_away.then(|| Answer::new(Tone::Busy, "The planner is busy", detail)))
}
