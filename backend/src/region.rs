//! What is known about one region. A few writers change it; any number of viewers watch it.

use std::sync::Arc;

use plimsoll_shared::model::Cluster;
use plimsoll_shared::names::RunId;
use plimsoll_shared::present::Situation;
use plimsoll_shared::run::Run;
use plimsoll_shared::view::Feed;
use tokio::sync::watch;

#[derive(Default)]
pub struct Region(watch::Sender<Situation>);

impl Region {
    pub fn situation(&self) -> Situation {
        self.0.borrow().clone()
    }

    pub fn watch(&self) -> watch::Receiver<Situation> {
        self.0.subscribe()
    }

    /// Viewers see the whole of the new revision or none of it, and are not woken if nothing changed.
    pub fn set_cluster(&self, cluster: Cluster, feed: Feed) {
        self.0.send_if_modified(|situation| replace(&mut situation.feed, feed) | analyse(situation, cluster));
    }

    pub fn set_feed(&self, feed: Feed) {
        self.0.send_if_modified(|situation| replace(&mut situation.feed, feed));
    }

    pub fn set_regions(&self, regions: Vec<String>) {
        self.0.send_if_modified(|situation| replace(&mut situation.regions, regions));
    }

    pub fn set_fence_overdue(&self, overdue: bool) {
        self.0.send_if_modified(|situation| replace(&mut situation.fence_overdue, overdue));
    }

    /// A run comes both from its driver and, later, from its journal. The newer copy stands.
    pub fn put_run(&self, run: &Run) {
        self.0.send_if_modified(|situation| {
            let newer = situation.runs.get(&run.id).is_none_or(|held| held.revision < run.revision);
            if newer {
                situation.runs.insert(run.id.clone(), Arc::new(run.clone()));
                reanalyse(situation);
            }
            newer
        });
    }

    pub fn remove_run(&self, id: &RunId) {
        self.0.send_modify(|situation| {
            situation.runs.remove(id);
            reanalyse(situation);
        });
    }
}

/// Adds the runs' fences to a cluster, and analyses it. False if that changes nothing.
fn analyse(situation: &mut Situation, mut cluster: Cluster) -> bool {
    cluster.set_fences(situation.runs.values().map(|run| &**run));
    let changed = situation.analysis.as_ref().is_none_or(|held| *held.cluster() != cluster);
    // Even if it is equal: the next revision shares structure with this one, not with the one held.
    situation.analysis = Some(situation.analysis.take().unwrap_or_default().advance(cluster));
    changed
}

fn reanalyse(situation: &mut Situation) {
    if let Some(cluster) = situation.analysis.as_ref().map(|analysis| analysis.cluster().clone()) {
        analyse(situation, cluster);
    }
}

fn replace<T: PartialEq>(place: &mut T, value: T) -> bool {
    let old = std::mem::replace(place, value);
    old != *place
}
