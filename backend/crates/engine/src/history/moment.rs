//! A moment: all that the history keeps of a region's state at one time.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::Resources;
use plimsoll_shared::domain::ReasonKind;
use plimsoll_shared::ids::{JobKey, NodeId, RunId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::event::{Departure, FindingTopic, GapEnding};
use super::evidence::Evidence;
use super::gaps::GapHistory;
use crate::maintenance::Maintenance;
use crate::run::Run;

/// Clones share their structure, as those of a cluster do.
#[derive(Clone, Debug, Default)]
pub struct Moment {
    pub analysis: Analysis,
    pub gap_history: GapHistory,
    pub evidence: Evidence,
    pub runs: OrdMap<RunId, Arc<Run>>,
    pub maintenances: OrdMap<RunId, Arc<Maintenance>>,
    pub leftover_pins: BTreeSet<JobKey>,
    pub reported: Reported,
}

/// What the events so far have said, so that a restart neither repeats one nor misses the end of what one began.
#[derive(Clone, Debug, Default)]
pub struct Reported {
    pub gaps: OrdMap<(JobKey, NodeId), ReportedGap>,
    /// When each finding appeared.
    pub findings: OrdMap<FindingKey, Timestamp>,
    /// The stage of each run and each maintenance.
    pub stages: OrdMap<RunId, ReportedStage>,
}

/// Stored format: a gap that has a `gap_opened` event and no `gap_closed` event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportedGap {
    pub node_name: String,
    pub opened_at: Timestamp,
    pub since: Timestamp,
    pub job_version: u64,
    /// Every kind of reason that an event has given.
    pub reasons: BTreeSet<ReasonKind>,
    /// What the node lacked when it was last out of capacity. `None` if it never was.
    pub shortfall: Option<Resources>,
    /// The jobs that have left the node since.
    pub departures: Vec<Departure>,
    /// How the gap seems to have ended, and when. That is reported once it has lasted.
    pub ending: Option<(GapEnding, Timestamp)>,
}

impl ReportedGap {
    pub(crate) fn new(node_name: &str, opened_at: Timestamp, since: Timestamp, job_version: u64) -> Self {
        Self {
            node_name: node_name.to_owned(),
            opened_at,
            since,
            job_version,
            reasons: BTreeSet::new(),
            shortfall: None,
            departures: Vec::new(),
            ending: None,
        }
    }
}

/// Stored format: a finding about one job, one node, or neither.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FindingKey {
    pub topic: FindingTopic,
    pub job: Option<JobKey>,
    pub node: Option<String>,
}

/// Stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportedStage {
    Running,
    Paused,
    Ended,
}
