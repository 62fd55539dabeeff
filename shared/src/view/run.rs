//! A plan being carried out, or carried out before.

use serde::{Deserialize, Serialize};

use super::{Answer, Cell, JobCoverage, LogLine};
use crate::names::{AllocId, NodeId, RunId};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub id: RunId,
    pub answer: Answer,
    pub owner: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Unset while the run is under way.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Every move was made or had become needless, and every gap is closed.
    Done,
    /// The run found that it could not go on, or a gap stayed open.
    Halted,
    /// An operator, or a shutdown, ended it early.
    Stopped,
    /// Its driver vanished, and another cleaned up.
    Interrupted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunPage {
    pub summary: RunSummary,
    pub moves: Vec<MoveProgress>,
    /// The jobs whose gaps the run closes, as they are now.
    pub jobs: Vec<JobCoverage>,
    pub cells: Vec<Cell>,
    pub log: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveProgress {
    pub id: AllocId,
    pub label: String,
    pub from: String,
    pub from_id: NodeId,
    pub previewed: String,
    pub landed: Option<String>,
    pub landed_id: Option<NodeId>,
    pub stage: Stage,
    /// The run ended with the move at this stage.
    pub abandoned: bool,
}

/// How far a move has come, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    Checking,
    Moving,
    Starting,
    Healthy,
    Skipped,
}

/// The answer to starting a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Started {
    pub id: RunId,
}

/// `GET /api/v1/runs`, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunList {
    pub runs: Vec<RunSummary>,
}
