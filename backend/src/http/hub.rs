//! Viewers of the same page share one view, worked out once for each change.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use axum::extract::ws::Utf8Bytes;
use plimsoll_shared::link::Link;
use plimsoll_shared::patch::Patch;
use plimsoll_shared::present::{self, Audience, Situation};
use plimsoll_shared::view::{Answer, Page, Tone, Update};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::App;
use super::assets::BUILD;

/// The least time between two editions, so that a burst of events makes one patch.
const BREATH: Duration = Duration::from_millis(40);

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
}

impl App {
    /// The receiver is marked as changed, and holds `None` until the first edition is ready.
    pub(super) fn subscribe(
        self: &Arc<Self>,
        link: &Link,
        audience: Audience,
    ) -> watch::Receiver<Option<Arc<Edition>>> {
        let mut topics = self.hub.topics();
        let editions = topics.entry((link.subject(), audience)).or_insert_with_key(|topic| {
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
        loop {
            // A region that is unknown now may be known after the home region's next answer.
            let served = self.regions.get(topic.0.region.as_deref());
            let region = &served.as_ref().unwrap_or(self.regions.home()).region;
            let (mut changes, situation) = (region.watch(), region.situation());
            let rewording = situation.next_rewording().map(|at| at.since(situation.now));
            let (began, previous, asked) = (Instant::now(), editions.borrow().clone(), topic.clone());
            let edition = self.work(move |app| {
                Edition::following(previous.as_deref(), app.view(&situation, &asked, served.is_some()))
            });
            let edition = edition.await;
            if let Ok(Some(edition)) = edition {
                editions.send_replace(Some(Arc::new(edition)));
            } else if edition.is_err() {
                // Closing the channel tells its readers that their view is no longer kept up.
                self.hub.topics().remove(&topic);
                return;
            }

            tokio::select! {
                _ = async { tokio::join!(changes.changed(), sleep(BREATH.max(began.elapsed()))) } => {}
                () = sleep(rewording.unwrap_or_default()), if rewording.is_some() => {}
                () = editions.closed() => {}
            }
            let mut topics = self.hub.topics();
            if editions.is_closed() {
                topics.remove(&topic);
                return;
            }
        }
    }

    fn view(&self, situation: &Situation, (link, audience): &Topic, region_is_known: bool) -> Value {
        let place = if region_is_known { &link.place } else { &plimsoll_shared::link::Place::Nowhere };
        let mut view = present::view(situation, audience, place, &self.planning);
        if !region_is_known && situation.analysis.is_some() {
            let headline = format!("There is no region {}", link.region.as_deref().unwrap_or_default());
            view.page = Page::Blank(Answer::new(Tone::Unknown, headline, "Check the link, or pick a region above."));
        }
        serde_json::to_value(view).unwrap_or_default()
    }
}
