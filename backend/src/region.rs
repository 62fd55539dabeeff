//! What is known about one region. A few writers change it; any number of viewers watch it.

use std::sync::Arc;

use plimsoll_shared::model::Cluster;
use plimsoll_shared::names::RunId;
use plimsoll_shared::readings::Readings;
use plimsoll_shared::run::Run;
use plimsoll_shared::situation::Situation;
use plimsoll_shared::timeline::Record;
use plimsoll_shared::view::Feed;
use tokio::sync::{Notify, watch};

use crate::clock::Clock;
use crate::nomad::Servers;

pub struct Region {
    situation: watch::Sender<Situation>,
    /// Apart from the rest, so that a new reading wakes only the pages that show readings.
    readings: watch::Sender<Readings>,
    glance: Notify,
    clock: Clock,
}

impl Region {
    pub fn new(clock: Clock, nomad_ui: Option<String>) -> Arc<Self> {
        let situation = watch::Sender::new(Situation { nomad_ui, ..Situation::default() });
        Arc::new(Self { situation, readings: watch::Sender::default(), glance: Notify::new(), clock })
    }

    /// As of now; for a snapshot, as of when it was taken.
    pub fn situation(&self) -> Situation {
        let held = self.situation.borrow().clone();
        match held.feed {
            Feed::Snapshot { taken_at } => Situation { now: taken_at, confirmed_at: Some(taken_at), ..held },
            _ => Situation { now: self.clock.now(), readings: self.readings.borrow().clone(), ..held },
        }
    }

    /// Tells of changes. What it holds lacks the time.
    pub fn watch(&self) -> watch::Receiver<Situation> {
        self.situation.subscribe()
    }

    pub fn watch_readings(&self) -> watch::Receiver<Readings> {
        self.readings.subscribe()
    }

    pub fn set_readings(&self, readings: Readings) {
        self.readings.send_if_modified(|held| replace(held, readings));
    }

    /// Viewers see the whole of the new revision or none of it, and are not woken if nothing changed.
    pub fn set_cluster(&self, cluster: Cluster, feed: Feed) {
        self.situation.send_if_modified(|situation| {
            let watched = situation.feed.is_current();
            replace(&mut situation.feed, feed) | situation.advance(cluster, self.clock.now(), watched)
        });
    }

    /// Nomad has just shown the picture to be right. Nobody is woken for that.
    pub fn confirm(&self) {
        self.situation.send_if_modified(|situation| {
            situation.confirmed_at = Some(self.clock.now());
            false
        });
    }

    /// Has the mirror read now what no event tells of.
    pub fn ask_for_a_glance(&self) {
        self.glance.notify_one();
    }

    pub async fn glance_wanted(&self) {
        self.glance.notified().await;
    }

    /// Nobody is woken for that: the page that shows it looks again by itself.
    pub fn set_timeline(&self, timeline: Record) {
        self.situation.send_if_modified(|situation| {
            situation.timeline = timeline;
            false
        });
    }

    pub fn set_feed(&self, feed: Feed) {
        self.situation.send_if_modified(|situation| replace(&mut situation.feed, feed));
    }

    pub fn introduce(&self, Servers { region, regions, .. }: &Servers) {
        self.situation.send_if_modified(|situation| {
            replace(&mut situation.region, region.clone())
                | replace(&mut situation.regions, regions.iter().cloned().collect())
        });
    }

    pub fn set_fence_overdue(&self, overdue: bool) {
        self.situation.send_if_modified(|situation| replace(&mut situation.fence_overdue, overdue));
    }

    /// A run comes both from its driver and, later, from its journal. The newer copy stands.
    pub fn put_run(&self, run: &Run) {
        self.situation.send_if_modified(|situation| {
            let newer = situation.runs.get(&run.id).is_none_or(|held| held.revision < run.revision);
            if newer {
                situation.runs.insert(run.id.clone(), Arc::new(run.clone()));
                self.reanalyse(situation);
            }
            newer
        });
    }

    pub fn remove_run(&self, id: &RunId) {
        self.situation.send_modify(|situation| {
            situation.runs.remove(id);
            self.reanalyse(situation);
        });
    }

    fn reanalyse(&self, situation: &mut Situation) {
        if let Some(cluster) = situation.analysis.as_ref().map(|analysis| analysis.cluster().clone()) {
            situation.advance(cluster, self.clock.now(), situation.feed.is_current());
        }
    }
}

fn replace<T: PartialEq>(place: &mut T, value: T) -> bool {
    let old = std::mem::replace(place, value);
    old != *place
}
