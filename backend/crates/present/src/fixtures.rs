//! Builders for tests that need the planner or a presenter.

use plimsoll_cluster::analysis::Analysis;
pub use plimsoll_cluster::fixtures::*;
use plimsoll_cluster::model::Cluster;
use plimsoll_cluster::redaction::Redaction;
use plimsoll_engine::plan::Options;
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::Role;
use plimsoll_shared::domain::{Feed, Goal, Plan};

use crate::{Audience, Presenter};

pub fn situation(cluster: Cluster) -> Situation {
    Situation { analysis: Some(Analysis::new(cluster)), feed: Feed::Streaming, ..Situation::default() }
}

/// The default planner options, limited to these goals.
pub fn aiming(goals: &[Goal]) -> Options {
    Options { goals: Some(goals.iter().copied().collect()), ..Options::default() }
}

/// Makes a plan as an operator would see it. Returns `None` if no plan is offered.
pub fn plan(cluster: &Cluster, options: &Options) -> Option<Plan> {
    let (situation, audience) =
        (situation(cluster.clone()), Audience::everything(Role::Operator, Redaction::default()));
    Some(Presenter::new(&situation, &audience, options)?.plan(options).ok()?.0)
}
