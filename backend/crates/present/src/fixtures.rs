//! Builders for tests that need the planner or a presenter.

use plimsoll_cluster::analysis::Analysis;
pub use plimsoll_cluster::fixtures::*;
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Goal, Plan, SyncStatus};

use crate::{Audience, Presenter};

pub fn region_state(cluster: Cluster) -> RegionState {
    RegionState { analysis: Some(Analysis::new(cluster)), sync_status: SyncStatus::Streaming, ..RegionState::default() }
}

/// The default planner options, limited to these goals.
pub fn options_for_goals(goals: &[Goal]) -> PlanOptions {
    PlanOptions { goals: Some(goals.iter().copied().collect()), ..PlanOptions::default() }
}

/// Makes a plan as an operator would see it. Returns `None` if no plan is offered.
pub fn plan(cluster: &Cluster, options: &PlanOptions) -> Option<Plan> {
    let state = region_state(cluster.clone());
    let audience = Audience::unrestricted(Role::Operator, Redaction::default());
    Some(Presenter::new(&state, &audience, options)?.plan(options).ok()?.0)
}
