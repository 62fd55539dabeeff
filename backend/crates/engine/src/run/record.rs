//! What a run knows of each move and each gap.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_shared::domain::{FenceCost, Gap, Landing, Move, Stage};
use plimsoll_shared::ids::{AllocId, NodeId};
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::plan::Sites;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MoveRecord {
    /// Without its fence, which is chosen anew before the move.
    pub planned: Move,
    pub stage: Stage,
    /// Nomad's answer to the stop.
    pub stop_index: Option<u64>,
    pub replacement: Option<Replacement>,
    #[serde(flatten)]
    pub result: MoveResult,
    /// The group's `healthy_deadline`.
    pub(super) deadline_seconds: u64,
    pub(super) old_ended: bool,
    #[serde(skip)]
    pub(super) watch: Watch,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct MoveResult {
    pub group: String,
    pub fence: Option<FenceCost>,
    pub stopped_at: Option<Timestamp>,
    pub healthy_at: Option<Timestamp>,
    /// Why it was skipped, or failed: a clause without a full stop.
    pub remark: Option<String>,
    /// It was skipped because there was nothing left to gain.
    pub needless: bool,
    /// It was skipped because the cluster had changed since the plan was made.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
}

/// What following a move takes, and only its own driver has.
#[derive(Clone, Debug, Default)]
pub(super) struct Watch {
    pub sites: Arc<Sites>,
    /// Where it is to go, to make up for the landings before it.
    pub destination: Option<NodeId>,
    pub fenced_at: Timestamp,
    /// A replacement is newer than this.
    pub fence_index: Option<u64>,
    /// When it last got further.
    pub since: Timestamp,
    pub shutdown_delay: Duration,
    /// How often its group was found not to work, behind the fence.
    pub refusals: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Replacement {
    pub alloc: AllocId,
    pub node: NodeId,
    #[serde(default)]
    pub node_name: Option<String>,
    #[serde(default)]
    pub landing: Option<Landing>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GapRecord {
    pub gap: Gap,
    /// Unset until it has been verified.
    pub closed: Option<bool>,
    pub(super) evaluated: bool,
}

impl MoveRecord {
    pub(super) fn new(planned: &Move) -> Self {
        Self {
            planned: Move { fence: Vec::new(), why: String::new(), ..planned.clone() },
            stage: Stage::Waiting,
            stop_index: None,
            replacement: None,
            result: MoveResult::default(),
            deadline_seconds: 0,
            old_ended: false,
            watch: Watch::default(),
        }
    }

    /// Its allocation has not been touched, and is still to be.
    pub fn is_to_come(&self) -> bool {
        self.stage <= Stage::Checking
    }

    /// Nomad has been told to stop its allocation, or may have been.
    pub fn is_made(&self) -> bool {
        !self.is_to_come() && self.stage != Stage::Skipped
    }

    /// Its allocation is stopped, and the replacement has no verdict yet.
    pub fn is_in_flight(&self) -> bool {
        matches!(self.stage, Stage::Moving | Stage::Starting)
    }

    pub fn landing(&self) -> Option<Landing> {
        self.replacement.as_ref()?.landing
    }
}

impl Replacement {
    /// The node's name, or its short ID where that is not known.
    pub fn place(&self) -> &str {
        self.node_name.as_deref().unwrap_or(self.node.short())
    }
}

impl GapRecord {
    pub(super) fn new(gap: &Gap) -> Self {
        Self { gap: gap.clone(), closed: None, evaluated: false }
    }
}
