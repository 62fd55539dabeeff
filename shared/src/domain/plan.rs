//! Stored format: a plan, as `plimsoll plan` writes it and `plimsoll apply` reads it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::{Goal, Method, Move, Objective, OfferedMove, PlanMetrics, PlanOffer};
use crate::ids::{JobKey, NodeId};
use crate::text;

/// The output of `plimsoll plan --json`. This is a stored format: later releases must be able to read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Plan {
    pub format: u32,
    pub region: String,
    pub max_fence: usize,
    #[serde(flatten)]
    pub objective: Objective,
    pub moves: Vec<Move>,
    /// The gaps that the moves close.
    pub gaps: Vec<Gap>,
    /// The gaps in scope that the moves do not close.
    pub left: Vec<GapLeftOpen>,
    /// What the plan does not achieve for the goals other than coverage.
    #[serde(default)]
    pub unmet: Vec<UnmetGoalReport>,
    /// The task groups that the plan may not move for any goal.
    #[serde(default)]
    pub pinned: Vec<PinnedGroup>,
    /// The one decision that would let a plan fix more, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offer: Option<PlanOffer>,
    /// The jobs that get temporary versions, because they are moved with `start-first`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub versions: Vec<TemporaryVersions>,
    /// With the `pack` goal: the nodes that would run only system jobs afterwards, and could be switched off.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub empty: Vec<String>,
    pub warnings: Vec<String>,
    #[serde(default)]
    pub notes: Vec<String>,
    pub before: PlanMetrics,
    pub after: PlanMetrics,
}

impl Plan {
    /// Format 1 has no methods, so all its moves are `stop-first`. It is read as it is.
    pub const FORMAT: u32 = 2;

    pub fn uses(&self, method: Method) -> bool {
        self.moves.iter().any(|planned| planned.method == method)
    }

    /// The pinned groups, grouped by reason. Reasons that consent could remove come first.
    pub fn pinned_by_reason(&self) -> Vec<(&str, Vec<&PinnedGroup>)> {
        let reasons = self.pinned.iter().into_group_map_by(|pinned| pinned.why.as_str());
        reasons
            .into_iter()
            .sorted_by_key(|(why, groups)| (groups.iter().all(|group| group.offer.is_empty()), *why))
            .collect()
    }

    /// A sentence about the load that the plan's fences put on Nomad, or `None` if the plan needs no fence.
    pub fn describe_fence_cost(&self) -> Option<String> {
        let fenced_nodes = self.moves.iter().map(|planned| planned.fence.len()).sum();
        let evaluations = self.moves.iter().map(|planned| planned.evaluations).sum();
        self.uses(Method::StopFirst).then(|| fence_cost(fenced_nodes, evaluations))
    }

    /// Each metric that the plan changes: its name, its value before, and its value after.
    pub fn changed_metrics(&self) -> Vec<(&'static str, String, String)> {
        let pairs = self.before.rows().into_iter().zip(self.after.rows());
        pairs
            .filter_map(|((name, before), (_, after))| Some((name, before?, after?)))
            .filter(|(_, before, after)| before != after)
            .collect()
    }
}

/// A sentence about the load that fences put on Nomad. A node counts once for each time that it is fenced.
pub fn fence_cost(fenced_nodes: usize, evaluations: usize) -> String {
    format!(
        "Making nodes briefly ineligible causes {} and about {} in Nomad. Each write adds a node event, and Nomad \
         keeps only the last ten.",
        text::count(2 * fenced_nodes, "eligibility write"),
        text::count(evaluations, "evaluation")
    )
}

/// The versions that start-first moves add to one job. Each pin is one version, and undoing it is another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct TemporaryVersions {
    #[serde(flatten)]
    pub key: JobKey,
    /// The job's version before the run.
    pub version: u64,
    /// How many versions the run adds. The last is the same job as `version`.
    pub added: u64,
    /// The versions that Nomad then drops from the job's history, if it keeps its default of six. A tagged one stays.
    pub pushed_out: Vec<u64>,
}

impl TemporaryVersions {
    /// The default of Nomad's `job_tracked_versions`.
    const KEPT_VERSIONS: u64 = 6;

    /// One entry for each job with a start-first move, in the order of the moves.
    pub fn of<'a>(moves: impl IntoIterator<Item = &'a Move>) -> Vec<Self> {
        let pins = moves
            .into_iter()
            .filter(|planned| planned.pin.is_some())
            .unique_by(|planned| (&planned.key, planned.pin))
            .collect_vec();
        let pin_counts = pins.iter().counts_by(|planned| &planned.key);
        let oldest_kept = |newest: u64| newest.saturating_sub(Self::KEPT_VERSIONS - 1);
        let versions = |planned: &&Move| {
            let version = planned.job_version;
            let added = 2 * pin_counts[&planned.key] as u64;
            let first_kept = oldest_kept(version.saturating_add(added));
            let pushed_out = (oldest_kept(version)..=version).filter(|old| *old < first_kept).collect();
            Self { key: planned.key.clone(), version, added, pushed_out }
        };
        pins.iter().unique_by(|planned| &planned.key).map(versions).collect()
    }

    /// A sentence about the job's history.
    pub fn describe(&self) -> String {
        let Self { key, version, added, pushed_out } = self;
        let lead = format!("{key} gets {added} new versions, and ends the same as version {version}");
        match pushed_out[..] {
            [] => format!("{lead}."),
            [only] => format!("{lead}. That pushes version {only} out of its history, unless it is tagged."),
            [first, .., last] => {
                format!("{lead}. That pushes versions {first} to {last} out of its history, unless they are tagged.")
            }
        }
    }
}

/// A system job that is missing from a node because the node does not have enough free capacity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Gap {
    #[serde(flatten)]
    pub key: JobKey,
    pub groups: Vec<String>,
    pub node: String,
    pub node_id: NodeId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "LeftOpen"))]
pub struct GapLeftOpen {
    #[serde(flatten)]
    pub key: JobKey,
    pub node: String,
    pub why: String,
    /// Each allocation on the node that may not or cannot move, with the reason.
    pub staying: Vec<String>,
    /// The moves that would close the gap if they had consent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<OfferedMove>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Unmet"))]
pub struct UnmetGoalReport {
    pub goal: Goal,
    pub what: String,
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<OfferedMove>,
}

/// The allocations of one task group that may not move for one reason.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Pinned"))]
pub struct PinnedGroup {
    #[serde(flatten)]
    pub key: JobKey,
    pub group: String,
    #[serde(rename = "copies")]
    pub allocs: usize,
    /// The reason, worded to follow the word "each".
    pub why: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub offer: Vec<OfferedMove>,
}

/// The progress towards one goal after each move, from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GoalProgress {
    pub goal: Goal,
    pub reached: Vec<f64>,
}
