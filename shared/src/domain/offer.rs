//! Stored format: what a plan could do with more consent, or with the other method.

use serde::{Deserialize, Serialize};

use super::{Consent, HostData, Method, PlanMetrics};

/// One decision for a whole plan, and its effect. It never includes a risk that is accepted only by name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct PlanOffer {
    /// The decision and its effect, such as "Start replacements first: 7 moves, all nodes in range".
    pub summary: String,
    /// Sentences about what the decision costs.
    pub costs: Vec<String>,
    /// The value to pass to `--method`.
    pub method: Method,
    /// The values to pass to `--accept`. They include those of the current plan.
    pub accept: Vec<Consent>,
    /// The flags that make the offered plan, in place of the current `--method` and `--accept`.
    pub flags: String,
    pub moves: usize,
    pub after: PlanMetrics,
}

/// A move that the plan could make if it had consent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "Offer"))]
pub struct OfferedMove {
    /// The value to pass to `--allow`.
    pub allow: String,
    pub label: String,
    pub consent: Vec<Consent>,
    /// Where the data is that would stay behind, if `consent` has `local_mounts`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<HostData>,
}
