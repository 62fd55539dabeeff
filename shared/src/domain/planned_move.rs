//! Stored format: one move of a plan.

use serde::{Deserialize, Serialize};

use super::{Consent, Goal, HostData, Method};
use crate::ids::{AllocId, AllocName, JobKey, NodeId};
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Move {
    pub alloc: AllocId,
    /// The allocation's name, which its replacement keeps.
    pub name: String,
    #[serde(flatten)]
    pub key: JobKey,
    pub job_version: u64,
    pub cpu: i64,
    pub memory: i64,
    pub from: String,
    pub from_id: NodeId,
    #[serde(default)]
    pub method: Method,
    /// The number of a start-first move's pin: the temporary job version that starts its replacement. Moves with the
    /// same number are made together, and Nomad chooses which allocation of a group goes to which of their nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<usize>,
    /// Why the move is `stop-first` in a `start-first` plan, as a sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    /// The group's count. Zero in a plan of format 1, which does not record it.
    #[serde(default)]
    pub count: usize,
    /// How many allocations of the group keep running during the move.
    #[serde(default)]
    pub stays_up: usize,
    /// The most likely destination among the acceptable nodes.
    pub to: String,
    pub to_id: NodeId,
    /// How many nodes are acceptable destinations.
    pub choices: usize,
    /// The probability that the replacement is placed on an acceptable node.
    pub chance: f64,
    /// The probability that the replacement is placed on `to`.
    pub chance_of_to: f64,
    /// Nomad can only pick `to`: the move is `start-first`, or every other eligible node is fenced.
    pub exact: bool,
    /// The names of the nodes that are fenced (made briefly ineligible) while Nomad places the replacement.
    pub fence: Vec<String>,
    /// About how many evaluations are caused by stopping the allocation and lifting the fence.
    #[serde(default)]
    pub evaluations: usize,
    #[serde(default)]
    pub goal: Goal,
    pub why: String,
    /// The risks that the operator must accept for this move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consent: Vec<Consent>,
    /// The risks that the job's owner has accepted in its meta.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub accepted_by_owner: Vec<Consent>,
    /// Where the data is that stays behind on `from`, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<HostData>,
    /// The group writes to a path that was declared with `--shared-path`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_shared_path: bool,
    /// The jobs that have a sticky disk on `from`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sticky_neighbours: Vec<String>,
    /// Moves that could replace this one. Only the first moves of a long plan have any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub alternatives: Vec<Alternative>,
}

impl Move {
    /// Sentences about the risks that need consent. `subject` is how they refer to the allocation.
    pub fn consent_warning(&self, subject: &str) -> String {
        let warning = Consent::warning(&self.consent, self.data, subject);
        match text::list(&self.sticky_neighbours, 3) {
            jobs if jobs.is_empty() => warning,
            jobs => format!("{warning} Do not deploy {jobs} during the run."),
        }
    }

    pub fn label(&self) -> String {
        self.key.qualify(&self.name)
    }

    pub fn alloc_name(&self) -> AllocName {
        AllocName { key: self.key.clone(), name: self.name.clone() }
    }

    /// Whether `input` names the allocation or its job.
    pub fn matches_name(&self, input: &str) -> bool {
        self.key.matches_alloc(&self.name, &self.alloc, input) || self.key.matches_name(&self.key.job, input)
    }

    /// Whether the move takes this risk, with the operator's consent or the owner's.
    pub fn takes_risk(&self, risk: Consent) -> bool {
        self.consent.contains(&risk) || self.accepted_by_owner.contains(&risk)
    }

    /// Says how many allocations of the group keep running, or returns `None` if the plan does not record it.
    pub fn describe_availability(&self) -> Option<String> {
        (self.count > 0).then(|| {
            format!(
                "{} of {} {} up",
                self.stays_up,
                self.count,
                text::singular_or_plural(self.stays_up, "stays", "stay")
            )
        })
    }

    /// Describes where the replacement will be placed, with the probability.
    pub fn describe_destination(&self) -> String {
        let to = &self.to;
        let chance = text::percent(self.chance);
        let stands_out = self.chance_of_to * self.choices as f64 > self.chance * 1.01;
        let likeliest = if stands_out {
            format!("most likely {to} ({})", text::percent(self.chance_of_to))
        } else {
            format!("such as {to}")
        };
        match self.choices {
            _ if self.method == Method::StartFirst => to.clone(),
            choices if choices <= 1 || self.chance_of_to == self.chance => format!("{to} ({chance} chance)"),
            choices => format!("one of {} ({chance} chance), {likeliest}", text::count(choices, "node")),
        }
    }
}

/// Another move that serves the plan's goals as well.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Alternative {
    /// The value to pass to `--swap`.
    pub swap: String,
    /// The allocation that would move.
    pub label: String,
    pub to: String,
    pub method: Method,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub consent: Vec<Consent>,
}
