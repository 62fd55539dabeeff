//! A maintenance drains nodes and, if it is rolling, hands each over to the operator and returns it to service.
//!
//! It is a pure state machine, and its serialized form is all of its state. [`Maintenance::step`] compares that with a
//! new read of the cluster and returns the next write. Only the index of a write that makes a node ineligible is taken
//! from its reply. That is stored, so any process can take over. The moves are made by ordinary runs.
//!
//! A *round* is the nodes that are out of service together. A drain has one round, which ends after `Settling`.
//!
//! ```text
//! choose ─▶ Starting ─▶ Moving ─▶ Draining ─▶ Settling ─▶ HandedOver
//!   ▲ │                                                      │
//!   │ └─▶ rebalance ─▶ end                                   │
//!   └────────────────────────────────────────────────────────┘
//! ```

mod blockers;
mod choose;
mod commands;
mod emptying;
mod event;
mod ownership;
mod preview;
mod rebalance;
mod record;
mod returning;
mod step;

use std::time::Duration;

use plimsoll_cluster::health::GroupKey;
use plimsoll_cluster::model::{Cluster, DrainMark, FenceWrite};
use plimsoll_shared::domain::{MaintenanceKind, MaintenanceOptions, MaintenanceRequest, MaintenanceStage, NamedNode};
use plimsoll_shared::ids::{AllocId, JobKey, NodeId, RunId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

pub use self::blockers::{ReturnRefusal, check_return, holds_back};
pub use self::choose::{ZONE_ATTRIBUTES, ZONE_META_KEYS, in_maintenance_order};
pub use self::commands::CommandRefusal;
pub use self::event::{Event, LogEntry, Reason};
pub use self::preview::{NodesPreview, Preview, preview};
pub use self::rebalance::{needs_refill, refill_tolerance};
pub use self::record::{InvalidRequest, UnreadableRecord, check_request};
pub use self::step::{Action, Reading};
use crate::run::Sample;

/// How often the driving process records that it is alive.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(8);
/// Another process may take over after this long without a heartbeat. By then, the dead process's lock has expired too.
pub const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(25);
/// The ID of each run that a maintenance starts ends with this.
pub const RUN_ID_SUFFIX: &str = "-maintenance";
const MAX_LOG_ENTRIES: usize = 200;

/// The complete state of a maintenance. This is a stored format: later releases must be able to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Maintenance {
    pub format: u32,
    pub id: RunId,
    pub owner: String,
    pub started_at: Timestamp,
    /// Increases with every change but a heartbeat.
    pub revision: u64,
    pub request: MaintenanceRequest,
    pub driver: Option<Driver>,
    /// The nodes that are finished, as indexes into the request's nodes.
    pub done: Vec<usize>,
    pub skipped: Vec<usize>,
    /// The done nodes that stay ineligible, because somebody else has drained them or made them ineligible too.
    pub kept_ineligible: Vec<usize>,
    pub round: Option<Round>,
    /// The run that is making moves now, or that is about to start.
    pub run: Option<RunId>,
    /// How many runs the current round, or the closing rebalance, has needed.
    run_count: u32,
    /// The most service allocations that one round has taken off its nodes.
    most_allocs_in_a_round: usize,
    pub waiting: Option<Waiting>,
    pub pause: Option<Pause>,
    pub stopped_by: Option<String>,
    pub ending: Option<Ending>,
    pub log: Vec<LogEntry>,
    pub dropped_log_lines: usize,
}

/// The process that takes the maintenance forward.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    /// A random ID, so that a process notices when another has taken over.
    pub id: String,
    /// The time of its last heartbeat. `None` once it has left.
    pub seen_at: Option<Timestamp>,
    /// Only a server's maintenance is taken over by another server. A command line may have a hand-over command.
    pub is_server: bool,
    pub has_command: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub nodes: Vec<RoundNode>,
    pub stage: RoundStage,
    pub began_at: Timestamp,
    /// When the current stage began.
    pub since: Timestamp,
    /// The newest Raft index that any node had when the stage began. A later event or node is a result of the
    /// hand-over.
    index: u64,
    unmovable: Vec<AllocId>,
    /// The groups that were not healthy before the round. The round does not wait for them.
    degraded_before: Vec<GroupKey>,
    /// The groups with an allocation that is down until its node returns.
    pub waiting_groups: Vec<GroupKey>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoundStage {
    /// Making the nodes ineligible.
    #[serde(rename = "closing")]
    Starting,
    /// Making the moves that come before Nomad's drain.
    Moving,
    Draining,
    /// Waiting for the old allocations to end, and for the replacements to become healthy.
    Settling,
    /// Waiting for each node's hand-over, return and system jobs.
    HandedOver,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoundNode {
    /// The index into the request's nodes.
    pub index: usize,
    /// The write that made the node ineligible. It proves that nobody else did, until the drain's mark takes over.
    #[serde(rename = "close", skip_serializing_if = "Option::is_none")]
    eligibility_write: Option<FenceWrite>,
    /// The maintenance has updated its own drain, to stop the rest by force.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_forced: bool,
    /// Somebody else has drained the node, or made it ineligible.
    #[serde(rename = "is_closed_by_others", skip_serializing_if = "std::ops::Not::not")]
    pub is_held_by_others: bool,
    /// The system jobs that were missing before. The round does not wait for them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    missing_before: Vec<JobKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handed_back_at: Option<Timestamp>,
    #[serde(rename = "is_open", skip_serializing_if = "std::ops::Not::not")]
    pub is_eligible_again: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub since: Timestamp,
    pub why: Reason,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    Requested { by: String },
    Problem(Reason),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Timestamp,
    /// The closing rebalance, if it had any move to make.
    pub rebalance: Option<RunId>,
    /// Why the closing rebalance did not finish.
    pub rebalance_problem: Option<Reason>,
}

impl Maintenance {
    pub const FORMAT: u32 = 1;

    pub fn new(id: RunId, owner: &str, request: MaintenanceRequest, now: Timestamp) -> Self {
        let approved = Event::Approved { by: owner.to_owned(), nodes: request.nodes.len() };
        Self {
            format: Self::FORMAT,
            id,
            owner: owner.to_owned(),
            started_at: now,
            revision: 0,
            request,
            driver: None,
            done: Vec::new(),
            skipped: Vec::new(),
            kept_ineligible: Vec::new(),
            round: None,
            run: None,
            run_count: 0,
            most_allocs_in_a_round: 0,
            waiting: None,
            pause: None,
            stopped_by: None,
            ending: None,
            log: vec![LogEntry { at: now, event: approved }],
            dropped_log_lines: 0,
        }
    }

    pub fn options(&self) -> &MaintenanceOptions {
        &self.request.options
    }

    pub fn is_rolling(&self) -> bool {
        self.options().kind == MaintenanceKind::Rolling
    }

    pub fn is_over(&self) -> bool {
        self.ending.is_some()
    }

    /// Whether a process has recently shown that it is driving the maintenance.
    pub fn is_driven(&self, now: Timestamp) -> bool {
        self.driver.as_ref().and_then(|driver| driver.seen_at).is_some_and(|at| now.since(at) < HEARTBEAT_TIMEOUT)
    }

    /// Identifies what was approved. Anybody who may write the Variable could change that.
    pub fn approval_digest(&self) -> String {
        let approved = serde_json::to_vec(&(&self.id, &self.request)).unwrap_or_default();
        hex::encode(&Sha256::digest(approved)[..16])
    }

    pub fn drain_mark(&self) -> DrainMark {
        DrainMark {
            maintenance: self.id.clone(),
            by: self.owner.clone(),
            reason: self.options().reason.clone(),
            approval: self.approval_digest(),
        }
    }

    /// Whether a node's drain meta proves that somebody who may drain nodes has approved exactly this request.
    pub fn is_confirmed_by_a_drain(&self, cluster: &Cluster) -> bool {
        let digest = self.approval_digest();
        cluster.nodes.values().filter_map(|node| node.last_drain_mark()).any(|mark| mark.approval == digest)
    }

    pub fn node(&self, entry: &RoundNode) -> &NamedNode {
        &self.request.nodes[entry.index]
    }

    pub fn round_nodes(&self) -> impl Iterator<Item = &RoundNode> + Clone {
        self.round.iter().flat_map(|round| &round.nodes)
    }

    pub fn stage_of(&self, index: usize) -> MaintenanceStage {
        if self.done.contains(&index) {
            MaintenanceStage::Done
        } else if self.skipped.contains(&index) {
            MaintenanceStage::Skipped
        } else if self.round_nodes().any(|entry| entry.index == index) {
            MaintenanceStage::InProgress
        } else {
            MaintenanceStage::Waiting
        }
    }

    pub fn stages(&self) -> impl Iterator<Item = (&NamedNode, MaintenanceStage)> {
        self.request.nodes.iter().enumerate().map(|(index, node)| (node, self.stage_of(index)))
    }

    fn nodes_in(&self, wanted: MaintenanceStage) -> impl Iterator<Item = NodeId> {
        self.stages().filter(move |(_, stage)| *stage == wanted).map(|(node, _)| node.id.clone())
    }

    fn round_names(&self) -> Sample<String> {
        event::names(self.round_nodes().map(|entry| self.node(entry).name.clone()))
    }

    fn record_event(&mut self, at: Timestamp, event: Event) {
        self.log.push(LogEntry { at, event });
        self.drop_oldest_log_lines(self.log.len().saturating_sub(MAX_LOG_ENTRIES));
    }

    fn drop_oldest_log_lines(&mut self, count: usize) {
        self.dropped_log_lines += self.log.drain(..count).count();
    }
}
