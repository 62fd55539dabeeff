//! Follows only the gaps of a region, and keeps an event for each. It is much cheaper than finding every event.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use imbl::ordmap::Entry;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Cluster;
use plimsoll_shared::domain::SchedulingStatus::{Disconnected, Down};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::time::Timestamp;

use super::gap_endings::ReportedGaps;
use super::{Found, gaps};
use crate::history::event::{Detail, Event, GapEnding};
use crate::history::moment::ReportedGap;
use crate::state::RegionState;

const ENDING_KEPT_FOR: Duration = Duration::from_hours(1);

#[derive(Default)]
pub struct GapTracker {
    /// `None` if something may have happened unseen since the last state.
    last: Option<Cluster>,
    reported: ReportedGaps,
    /// By job and node name: the first event of an open gap, or the last of a closed one.
    events: BTreeMap<(JobKey, String), Event>,
}

impl GapTracker {
    pub fn advance(&mut self, state: &RegionState, analysis: &Analysis) {
        let old = self.last.replace(analysis.cluster().clone());
        let mut found = Found { at: state.now, is_exact: old.is_some(), events: Vec::new() };
        let before = self.reported.clone();
        gaps::find(state, old.as_ref().unwrap_or(analysis.cluster()), analysis, &mut self.reported, &mut found);
        let mut on_failed_nodes = BTreeSet::new();
        for event in found.events {
            let Some(key) = event.job.clone().zip(event.node.clone()) else { continue };
            match event.detail {
                Detail::GapClosed { ending: GapEnding::NodeUnavailable(Down | Disconnected), .. } => {
                    on_failed_nodes.insert(key);
                }
                Detail::GapChanged { .. } if self.events.contains_key(&key) => {}
                _ => drop(self.events.insert(key, event)),
            }
        }
        // A node that fails resolves nothing. Its gaps stay open, or they would all be news again when it returns.
        for (key @ (job, _), gap) in &before {
            if on_failed_nodes.contains(&(job.clone(), gap.node_name.clone())) {
                self.reported.insert(key.clone(), ReportedGap { ending: None, ..gap.clone() });
            }
        }
        self.events.retain(|_, event| event.gap_ended_at().is_none() || state.now.since(event.at) < ENDING_KEPT_FOR);
    }

    pub fn interrupt(&mut self) {
        self.last = None;
    }

    /// Takes over a gap that another process has seen open, so that it gets an ending.
    pub fn take_over(&mut self, cluster: &Cluster, job: &JobKey, node_name: &str, since: Timestamp) {
        if self.event(job, node_name).is_some_and(|event| event.gap_ended_at().is_none_or(|at| at >= since)) {
            return;
        }
        self.events.remove(&(job.clone(), node_name.to_owned()));
        // An ID that no node has ends the gap as one whose node was removed.
        let node = cluster.nodes_in_use_named(node_name).first().map_or(node_name.into(), |node| node.id.clone());
        if let Entry::Vacant(slot) = self.reported.entry((job.clone(), node)) {
            let version = cluster.jobs.get(job).map_or(0, |job| job.version);
            slot.insert(ReportedGap::new(node_name, since, since, version));
            self.interrupt();
        }
    }

    /// The job and the node's name of each gap that shows no sign of ending.
    pub fn open_gaps(&self) -> impl Iterator<Item = (&JobKey, &str)> {
        self.reported.iter().filter(|(_, gap)| gap.ending.is_none()).map(|((job, _), gap)| (job, &*gap.node_name))
    }

    pub fn event(&self, job: &JobKey, node_name: &str) -> Option<&Event> {
        self.events.get(&(job.clone(), node_name.to_owned()))
    }
}
