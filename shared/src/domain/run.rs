//! Stored format: the parts of a run that are written to its journal and also shown on pages.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use crate::time::Timestamp;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct LogLine {
    pub at: Timestamp,
    pub text: String,
}

/// How fast a run goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Pace {
    /// How many replacements, each of a different job, may be starting at the same time.
    pub parallel: usize,
    /// Pause after the first move.
    pub step: bool,
}

impl Pace {
    pub const MAX_PARALLEL: usize = 8;
}

impl Default for Pace {
    fn default() -> Self {
        Self { parallel: 1, step: false }
    }
}

/// A command that an operator can give a run.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "snake_case", const_into_str)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Order"))]
pub enum RunCommand {
    Pause,
    Resume,
    /// Make one more move, and pause again.
    Step,
    Stop,
}

impl RunCommand {
    /// Whether the command lets the run stop more allocations.
    pub fn resumes_run(self) -> bool {
        matches!(self, Self::Resume | Self::Step)
    }

    /// Parses a command's name, ignoring case and surrounding whitespace.
    pub fn from_word(word: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|command| command.into_str().eq_ignore_ascii_case(word.trim()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Every move was made or skipped, and every gap is closed.
    Done,
    /// The run could not continue, a replacement failed, or a gap stayed open.
    Halted,
    /// An operator, a shutdown or a time limit ended the run early.
    Stopped,
    /// The process running it crashed, and another process cleaned up.
    Interrupted,
}

/// A summary of a new plan. Applying that plan requires a new approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Sequel"))]
pub struct ReplanSummary {
    pub moves: usize,
    /// Descriptions of the first few moves.
    #[serde(rename = "opening")]
    pub first_moves: Vec<String>,
}

/// How good the node is that a replacement was placed on, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[cfg_attr(feature = "schema", schemars(rename = "Landing"))]
pub enum PlacementOutcome {
    /// On the node that the preview named.
    Previewed,
    /// On another of the nodes that the fence was chosen for.
    Acceptable,
    /// On a node where the move helps less than planned.
    Elsewhere,
    /// Back on its source, or on a node where the move does not help.
    Bad,
}

impl PlacementOutcome {
    pub fn is_acceptable(self) -> bool {
        self <= Self::Acceptable
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Previewed => "as previewed",
            Self::Acceptable => "an acceptable node",
            Self::Elsewhere => "helps less there",
            Self::Bad => "does not help there",
        }
    }
}

/// How many nodes were ineligible for one move, and the longest time that any of them was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct FenceCost {
    pub nodes: usize,
    pub millis: u64,
}

/// The progress of a move, in order. The last four stages are final.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Waiting,
    Checking,
    Moving,
    Starting,
    Healthy,
    Skipped,
    Failed,
    /// Somebody else changed the job or stopped the replacement before its health was known.
    Superseded,
}
