//! Viewers of the same page share one view, worked out once for each change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use axum::extract::ws::Utf8Bytes;
use plimsoll_shared::link::{Link, Place};
use plimsoll_shared::patch::Patch;
use plimsoll_shared::present::{self, Audience, Probes, Situation};
use plimsoll_shared::view::{Admission, Answer, Page, Role, Tone, Update};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use super::App;
use super::assets::BUILD;
use super::lanes::Lane;
use crate::regions::Served;
use crate::sampler::RENEWAL;

/// The least time between two editions, so that a burst of events makes one patch.
const BREATH: Duration = Duration::from_millis(40);

/// How often a page that the planner has turned away asks again.
const RETRY: Duration = Duration::from_secs(1);

type Topic = (Link, Audience);
type Editions = watch::Sender<Option<Arc<Edition>>>;

#[derive(Default)]
pub struct Hub(Mutex<HashMap<Topic, Editions>>);

/// One revision of a view, with its messages serialized once for all its readers.
pub struct Edition {
    pub revision: u64,
    view: Value,
    patch: Option<Utf8Bytes>,
    whole: OnceLock<Utf8Bytes>,
}

impl Edition {
    /// The message for a reader that has `held`. One that has missed a revision gets the whole view.
    pub fn message(&self, held: Option<u64>) -> Utf8Bytes {
        let patch = self.patch.as_ref().filter(|_| held.is_some_and(|held| held + 1 == self.revision));
        let whole = || encode(&Update::Whole { build: BUILD.to_owned(), revision: self.revision, view: &self.view });
        patch.unwrap_or_else(|| self.whole.get_or_init(whole)).clone()
    }

    /// `None` if the view is the same as before.
    fn following(previous: Option<&Self>, view: Value) -> Option<Self> {
        let revision = previous.map_or(1, |previous| previous.revision + 1);
        let patch = match previous {
            Some(previous) => Some(encode(&Update::Patch { revision, patch: Patch::between(&previous.view, &view)? })),
            None => None,
        };
        Some(Self { revision, view, patch, whole: OnceLock::new() })
    }
}

pub fn encode(update: &Update<&Value>) -> Utf8Bytes {
    serde_json::to_string(update).unwrap_or_default().into()
}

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
    pub(super) fn subscribe(
        self: &Arc<Self>,
        link: &Link,
        audience: Audience,
    ) -> watch::Receiver<Option<Arc<Edition>>> {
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
        let (lane, mut place) = (Lane::of(&topic.0.place), None);
        loop {
            if lane == Lane::Searches && place.is_none() {
                place = self.lanes.admit_page();
            }
            let is_turned_away = lane == Lane::Searches && place.is_none();
            // A region that is unknown now may be known after the home region's next answer.
            let served = self.regions.get(topic.0.region.as_deref());
            let Served { region, sampler, .. } = served.as_ref().unwrap_or(self.regions.home()).clone();
            let (mut changes, mut readings, situation) = (region.watch(), region.watch_readings(), region.situation());
            let rewording = situation.next_rewording().map(|at| at.since(situation.now));
            let rewording = if is_turned_away { Some(RETRY) } else { rewording };
            let (began, previous, asked) = (Instant::now(), editions.borrow().clone(), topic.clone());
            let edition = self.work(if is_turned_away { Lane::Views } else { lane }, move |app| {
                let situation = region.situation();
                let stand_in = stand_in(&situation, &asked.0, served.is_some(), is_turned_away);
                let (view, probes) = app.view(&situation, &asked, stand_in);
                sampler.want(&probes);
                (Edition::following(previous.as_deref(), view), !probes.is_empty())
            });
            // A page that is closed while it waits gives up its turn.
            let edition = tokio::select! {
                edition = edition => edition,
                () = editions.closed() => if self.hub.retires(&topic, &editions) { return } else { continue },
            };
            let Ok((edition, has_probes)) = edition else {
                // Closing the channel tells its readers that their view is no longer kept up.
                self.hub.topics().remove(&topic);
                return;
            };
            if let Some(edition) = edition {
                editions.send_replace(Some(Arc::new(edition)));
            }

            // It is costly to make, and its readings and its timeline can wait a few seconds.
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

    fn view(&self, situation: &Situation, (link, audience): &Topic, stand_in: Option<Answer>) -> (Value, Probes) {
        let link = if stand_in.is_some() { &Place::Nowhere.into() } else { link };
        let (mut view, probes) = present::view(situation, audience, link, &self.planning);
        view.page = stand_in.filter(|_| audience.role != Role::Stranger).map_or(view.page, Page::Blank);
        (serde_json::to_value(view).unwrap_or_default(), probes)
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
