//! A plan being carried out, or carried out before.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Answer, Cells, JobCoverage};
use crate::domain::{Aims, FenceCost, Figures, Landing, LogLine, Order, Outcome, Pace, Sequel, Stage};
use crate::ids::{AllocId, NodeId, RunId};
use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunSummary {
    pub id: RunId,
    pub answer: Answer,
    pub owner: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// Unset while the run is under way.
    pub outcome: Option<Outcome>,
    /// No fence stands, and no move begins until an operator says so.
    pub paused: bool,
    pub tally: Tally,
}

/// A run's moves, by how they stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Tally {
    pub all: usize,
    pub healthy: usize,
    /// With those that were superseded.
    pub skipped: usize,
    pub failed: usize,
    /// Stopped, with no verdict on the replacement.
    pub in_flight: usize,
}

impl Tally {
    pub fn settled(self) -> usize {
        self.healthy + self.skipped + self.failed
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} moved", self.healthy, self.all)?;
        match self.failed + self.in_flight {
            0 => Ok(()),
            short => write!(f, ", and {short} stopped but not seen healthy"),
        }
    }
}

/// All that a run's journal tells.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunReport {
    pub summary: RunSummary,
    pub aims: Aims,
    pub pace: Pace,
    /// What an operator can do now, the likeliest first.
    pub choices: Vec<Choice>,
    /// After trouble: what a new plan would do.
    pub proposal: Option<Sequel>,
    pub moves: Vec<MoveProgress>,
    pub before: Option<Figures>,
    pub previewed: Option<Figures>,
    /// Unset until the run is over, and if the cluster could not be read then.
    pub after: Option<Figures>,
    /// A sentence on each way in which the run has left the cluster worse.
    pub harms: Vec<String>,
    pub log: Vec<LogLine>,
}

impl RunReport {
    /// Each figure that was to change or did: its name; and its value before, in the preview and after.
    pub fn figures(&self) -> Vec<(&'static str, String, String, Option<String>)> {
        let Some((before, previewed)) = self.before.zip(self.previewed) else { return Vec::new() };
        let mut after = self.after.iter().flat_map(Figures::rows);
        let rows = before.rows().into_iter().zip(previewed.rows()).filter_map(|((name, was), (_, meant))| {
            let is = after.next().and_then(|(_, is)| is);
            Some((name, was?, meant?, is))
        });
        rows.filter(|(_, was, meant, is)| was != meant || is.as_ref().is_some_and(|is| is != was)).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Choice {
    pub order: Order,
    pub label: String,
    /// What it would do, in a sentence.
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunPage {
    #[serde(flatten)]
    pub report: RunReport,
    /// The largest fence that its plan allowed, if that is less than this server allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_fence: Option<usize>,
    /// The jobs whose gaps the run closes, as they are now.
    pub jobs: Vec<JobCoverage>,
    pub cells: Cells,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MoveProgress {
    pub id: AllocId,
    pub label: String,
    pub from: String,
    pub from_id: NodeId,
    /// As the preview had them, and the same in words.
    pub to: String,
    pub exact: bool,
    pub chance: f64,
    pub chance_of_to: f64,
    pub previewed: String,
    pub landed: Option<String>,
    pub landed_id: Option<NodeId>,
    pub landing: Option<Landing>,
    pub replacement: Option<AllocId>,
    pub fence: Option<FenceCost>,
    /// From the stop until the replacement was seen healthy.
    pub short_for_millis: Option<u64>,
    pub stage: Stage,
    /// The run ended with the move at this stage.
    pub abandoned: bool,
    /// Why it was skipped, or failed.
    pub remark: Option<String>,
}

/// The answer to starting a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Started {
    pub id: RunId,
}

/// `GET /api/v1/runs`, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunList {
    pub runs: Vec<RunSummary>,
}
