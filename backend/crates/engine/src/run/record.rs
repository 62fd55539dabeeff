//! The progress that a run records for each move and each gap. These types are part of the stored journal.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_shared::domain::{FenceCost, Gap, Method, Move, PlacementOutcome, Stage};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::Reason;
use crate::plan::NodeOutcomes;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveRecord {
    /// The move from the plan. Its fence is left out, because the fence is chosen again just before the move.
    pub planned: Move,
    pub stage: Stage,
    /// The Raft index in Nomad's reply to the stop request.
    pub stop_index: Option<u64>,
    pub replacement: Option<Replacement>,
    #[serde(flatten)]
    pub result: MoveResult,
    /// The group's `healthy_deadline`.
    pub(super) deadline_seconds: u64,
    /// The allocation that was stopped no longer holds resources.
    pub(super) old_ended: bool,
    #[serde(skip)]
    pub(super) tracking: MoveTracking,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MoveResult {
    pub group: String,
    pub fence: Option<FenceCost>,
    pub stopped_at: Option<Timestamp>,
    pub healthy_at: Option<Timestamp>,
    /// Why the move was skipped, failed or was superseded.
    pub remark: Option<Reason>,
    /// The move was skipped because it would no longer improve anything.
    pub needless: bool,
    /// The move was skipped because the cluster had changed since the plan was made.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
}

/// What the driver needs in order to follow a move. This is not saved in the journal.
#[derive(Clone, Debug, Default)]
pub(super) struct MoveTracking {
    /// The nodes that the replacement may be placed on, and how good each would be.
    pub outcomes: Arc<NodeOutcomes>,
    /// A destination that replaces the planned one, to compensate for where earlier replacements were placed.
    pub destination: Option<NodeId>,
    pub fenced_at: Timestamp,
    /// The Raft index of the fence write. The replacement is created after this index.
    pub fence_index: Option<u64>,
    /// When the move last made progress.
    pub since: Timestamp,
    pub shutdown_delay: Duration,
    /// How many times the group failed the health check that is made after the fence is set.
    pub failed_health_checks: u32,
}

/// The allocation that Nomad created in place of a stopped one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replacement {
    pub alloc: AllocId,
    pub node: NodeId,
    #[serde(default)]
    pub node_name: Option<String>,
    #[serde(default, rename = "landing")]
    pub placement: Option<PlacementOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GapRecord {
    pub gap: Gap,
    /// Whether the system job now runs on the node. `None` until that has been verified.
    pub closed: Option<bool>,
    /// The run has already tried to have Nomad evaluate the node.
    pub(super) evaluated: bool,
}

impl MoveRecord {
    pub(super) fn new(planned: &Move) -> Self {
        Self {
            planned: Move {
                fence: Vec::new(),
                why: String::new(),
                fallback: None,
                alternatives: Vec::new(),
                ..planned.clone()
            },
            stage: Stage::Waiting,
            stop_index: None,
            replacement: None,
            result: MoveResult::default(),
            deadline_seconds: 0,
            old_ended: false,
            tracking: MoveTracking::default(),
        }
    }

    /// Whether the move is still to be made. Its allocation has not been touched.
    pub fn is_pending(&self) -> bool {
        self.stage <= Stage::Checking
    }

    /// Whether a stop or a pin was sent, or may have been sent, for the move's allocation.
    pub fn was_attempted(&self) -> bool {
        !self.is_pending() && self.stage != Stage::Skipped
    }

    /// Whether the move has begun and its replacement is not yet known to be healthy or failed.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.stage, Stage::Moving | Stage::Starting)
    }

    pub fn starts_first(&self) -> bool {
        self.planned.method == Method::StartFirst
    }

    pub fn placement(&self) -> Option<PlacementOutcome> {
        self.replacement.as_ref()?.placement
    }
}

impl Replacement {
    /// The node's name, or its short ID if the name is not known.
    pub fn node_label(&self) -> &str {
        self.node_name.as_deref().unwrap_or(self.node.short())
    }
}

impl GapRecord {
    pub(super) fn new(gap: &Gap) -> Self {
        Self { gap: gap.clone(), closed: None, evaluated: false }
    }
}
