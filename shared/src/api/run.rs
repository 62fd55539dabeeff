//! The progress and result of a run, as the API returns them and the pages show them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Headline, JobCoverage, NodeCells};
use crate::domain::{
    FenceCost, LogLine, Method, Objective, Outcome, Pace, PlacementOutcome, PlanMetrics, ReplanSummary, RunCommand,
    Stage,
};
use crate::ids::{AllocId, NodeId, RunId};
use crate::time::Timestamp;

/// The state of a run in brief, as the list of runs shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunSummary {
    pub id: RunId,
    pub answer: Headline,
    pub owner: String,
    pub started_at: Timestamp,
    pub ended_at: Option<Timestamp>,
    /// How the run ended. Unset while it is in progress.
    pub outcome: Option<Outcome>,
    /// The run is paused: no node is fenced, and no move begins until an operator resumes it.
    pub paused: bool,
    pub tally: MoveCounts,
}

/// The number of a run's moves in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Tally"))]
pub struct MoveCounts {
    pub all: usize,
    pub healthy: usize,
    /// The moves that were skipped or superseded.
    pub skipped: usize,
    pub failed: usize,
    /// The moves that have begun, and whose replacement is not yet healthy or failed.
    pub in_flight: usize,
}

impl MoveCounts {
    pub fn finished(self) -> usize {
        self.healthy + self.skipped + self.failed
    }
}

impl fmt::Display for MoveCounts {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} of {} moved", self.healthy, self.all)?;
        match self.failed + self.in_flight {
            0 => Ok(()),
            not_healthy => write!(f, ", and {not_healthy} begun but not seen healthy"),
        }
    }
}

/// Everything that is known about a run from its journal.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunReport {
    pub summary: RunSummary,
    #[serde(rename = "aims")]
    pub objective: Objective,
    pub pace: Pace,
    /// The commands that an operator can give now, the most likely first.
    pub choices: Vec<CommandChoice>,
    /// What a new plan would do. Set while the run is paused because of a problem.
    pub proposal: Option<ReplanSummary>,
    pub moves: Vec<MoveProgress>,
    pub before: Option<PlanMetrics>,
    pub previewed: Option<PlanMetrics>,
    /// The metrics after the run. Unset until the run is over, or if the cluster could not be read then.
    pub after: Option<PlanMetrics>,
    /// One sentence for each thing that the run made worse.
    pub harms: Vec<String>,
    pub log: Vec<LogLine>,
}

impl RunReport {
    /// The metrics that changed or were expected to: each one's name, and its value before, in the preview and after.
    pub fn figures(&self) -> Vec<(&'static str, String, String, Option<String>)> {
        let Some((before, previewed)) = self.before.zip(self.previewed) else { return Vec::new() };
        let mut after_rows = self.after.iter().flat_map(PlanMetrics::rows);
        let mut rows = Vec::new();
        for ((name, before), (_, previewed)) in before.rows().into_iter().zip(previewed.rows()) {
            let after = after_rows.next().and_then(|(_, value)| value);
            let Some((before, previewed)) = before.zip(previewed) else { continue };
            if previewed != before || after.as_ref().is_some_and(|after| *after != before) {
                rows.push((name, before, previewed, after));
            }
        }
        rows
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Choice"))]
pub struct CommandChoice {
    #[serde(rename = "order")]
    pub command: RunCommand,
    pub label: String,
    /// What the command would do, in a sentence.
    pub effect: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunPage {
    #[serde(flatten)]
    pub report: RunReport,
    /// The plan's maximum fence size, if it is lower than this server's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_fence: Option<usize>,
    /// The current coverage of the jobs whose gaps the run closes.
    pub jobs: Vec<JobCoverage>,
    /// The log is empty because it may name jobs that the token cannot read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub log_withheld: bool,
    pub cells: NodeCells,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct MoveProgress {
    pub id: AllocId,
    pub label: String,
    pub from: String,
    pub from_id: NodeId,
    pub method: Method,
    /// What a start-first move is doing now.
    pub activity: Option<PinActivity>,
    /// The destination in the preview. `exact`, `chance` and `chance_of_to` are from the preview too, and
    /// `previewed` describes all four in words.
    pub to: String,
    pub exact: bool,
    pub chance: f64,
    pub chance_of_to: f64,
    pub previewed: String,
    #[serde(rename = "landed")]
    pub placed_on: Option<String>,
    #[serde(rename = "landed_id")]
    pub placed_on_id: Option<NodeId>,
    #[serde(rename = "landing")]
    pub placement: Option<PlacementOutcome>,
    pub replacement: Option<AllocId>,
    pub fence: Option<FenceCost>,
    /// The time from the stop until the replacement was seen to be healthy. Unset for a start-first move.
    #[serde(rename = "short_for_millis")]
    pub millis_to_healthy: Option<u64>,
    pub stage: Stage,
    /// The run ended before the move finished.
    pub abandoned: bool,
    /// Why the move was skipped, failed or was superseded.
    pub remark: Option<String>,
}

/// The response to starting a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Started"))]
pub struct RunStarted {
    pub id: RunId,
}

/// The response of `GET /api/v1/runs`, newest first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct RunList {
    pub runs: Vec<RunSummary>,
}

/// A step of a start-first move that has begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum PinActivity {
    Pinning,
    Starting,
    Stopping,
    Restoring,
    Undoing,
}

impl PinActivity {
    pub fn description(self) -> &'static str {
        match self {
            Self::Pinning => "pinning the job",
            Self::Starting => "starting the replacement",
            Self::Stopping => "stopping the old allocation",
            Self::Restoring => "restoring the job",
            Self::Undoing => "undoing",
        }
    }
}
