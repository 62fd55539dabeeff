//! Viewers of the same page share one view, worked out once for each change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use plimsoll_shared::link::{Link, Place};
use plimsoll_shared::present::{self, Audience, Probes, Recall};
use plimsoll_shared::situation::Situation;
use plimsoll_shared::view::{Admission, Answer, Page, Role, Tone, View};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::App;
use super::issue::Issue;
use super::lanes::Lane;
use crate::regions::Served;
use crate::sampler::RENEWAL;

/// The least time between two editions, so that a burst of events makes one patch.
const BREATH: Duration = Duration::from_millis(40);

/// How often a page that the planner has turned away asks again.
const RETRY: Duration = Duration::from_secs(1);

type Topic = (Link, Audience);
type Editions = watch::Sender<Option<Arc<Issue>>>;

#[derive(Default)]
pub struct Hub(Mutex<HashMap<Topic, Editions>>);

impl Hub {
    fn topics(&self) -> MutexGuard<'_, HashMap<Topic, Editions>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Removes a topic if it has no readers. Under the lock, none can join meanwhile.
    fn retires(&self, topic: &Topic, editions: &Editions) -> bool {
        let mut topics = self.topics();
        editions.is_closed() && topics.remove(topic).is_some()
    }
}

impl App {
    /// The receiver is marked as changed, and holds `None` until the first edition is ready.
    pub(super) fn subscribe(self: &Arc<Self>, link: &Link, audience: Audience) -> watch::Receiver<Option<Arc<Issue>>> {
        let (subject, audience) = match audience.role {
            // Every page is the same to a stranger, who must not take a place at the planner.
            Role::Stranger => {
                let region = link.region.clone().filter(|_| audience.admission != Admission::Anonymous);
                (Link { region, ..Place::Nowhere.into() }, audience)
            }
            // Another site may frame an embedded page, so it must offer nothing to press.
            _ if link.embed => (link.subject(), Audience { role: Role::ReadOnly, ..audience }),
            _ => (link.subject(), audience),
        };
        let mut topics = self.hub.topics();
        let editions = topics.entry((subject, audience)).or_insert_with_key(|topic| {
            let editions = Editions::default();
            tokio::spawn(self.clone().publish(topic.clone(), editions.clone()));
            editions
        });
        let mut receiver = editions.subscribe();
        receiver.mark_changed();
        receiver
    }

    /// Runs for as long as the topic has readers.
    async fn publish(self: Arc<Self>, topic: Topic, editions: Editions) {
        let (lane, mut place, mut recall) = (Lane::of(&topic.0.place), None, Recall::default());
        loop {
            if lane == Lane::Searches && place.is_none() {
                place = self.lanes.admit_page();
            }
            let is_turned_away = lane == Lane::Searches && place.is_none();
            // A region that is unknown now may be known after the home region's next answer.
            let served = self.regions.get(topic.0.region.as_deref());
            let Served { region, sampler, .. } = served.as_ref().unwrap_or(self.regions.home()).clone();
            let (mut changes, mut readings) = (region.watch(), region.watch_readings());
            let (began, previous, asked) = (Instant::now(), editions.borrow().clone(), topic.clone());
            let mut kept = std::mem::take(&mut recall);
            let edition = self.work(if is_turned_away { Lane::Views } else { lane }, move |app| {
                let situation = region.situation();
                let stand_in = stand_in(&situation, &asked.0, served.is_some(), is_turned_away);
                let (view, probes) = app.view(&mut kept, &situation, &asked, stand_in);
                sampler.want(&probes);
                let rewording = situation.next_rewording().into_iter().chain(kept.due()).min();
                let rewording = if is_turned_away { Some(RETRY) } else { rewording.map(|at| at.since(situation.now)) };
                (Issue::following(previous.as_deref(), view), !probes.is_empty(), rewording, kept)
            });
            // A page that is closed while it waits gives up its turn.
            let edition = tokio::select! {
                edition = edition => edition,
                () = editions.closed() => if self.hub.retires(&topic, &editions) { return } else { continue },
            };
            let Ok((edition, has_probes, rewording, kept)) = edition else {
                // Closing the channel tells its readers that their view is no longer kept up.
                self.hub.topics().remove(&topic);
                return;
            };
            recall = kept;
            if let Some(edition) = edition {
                editions.send_replace(Some(Arc::new(edition)));
            }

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
                () = sleep(rewording.unwrap_or_default()), if rewording.is_some() => {}
                () = editions.closed() => {}
            }
            if self.hub.retires(&topic, &editions) {
                return;
            }
        }
    }

    fn view(
        &self,
        recall: &mut Recall,
        situation: &Situation,
        (link, audience): &Topic,
        stand_in: Option<Answer>,
    ) -> (View, Probes) {
        let link = if stand_in.is_some() { &Place::Nowhere.into() } else { link };
        let (mut view, probes) = present::view_again(recall, situation, audience, link, &self.planning);
        view.page = stand_in.filter(|_| audience.role != Role::Stranger).map_or(view.page, Page::Blank);
        (view, probes)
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
