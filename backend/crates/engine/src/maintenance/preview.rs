//! Previews a maintenance on the cluster as it is now.

use std::collections::{BTreeSet, HashSet};

use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{MaintenanceKind, MaintenanceRequest, NamedNode};

use super::Reason;
use super::blockers::{self, holds_back};
use crate::plan::{Cancellation, DrainInput, DrainPlan, DrainedAlloc, MoveLimits, plan_drain};

/// Previewing a node looks at every allocation of the cluster. This many may be looked at for all nodes together.
const PREVIEW_BUDGET: usize = 600_000;
const MIN_NODES_PREVIEWED: usize = 8;

pub struct Preview {
    /// One entry for a drain, and one for each node of a rolling maintenance. On a large cluster, the last nodes have
    /// none.
    pub rounds: Vec<NodesPreview>,
}

pub struct NodesPreview {
    pub nodes: Vec<NamedNode>,
    /// What keeps each of the nodes from being drained, whatever it runs.
    pub blockers: Vec<Reason>,
    pub plan: DrainPlan,
}

impl Preview {
    pub fn allocs(&self) -> impl Iterator<Item = &DrainedAlloc> + Clone {
        self.rounds.iter().flat_map(|round| &round.plan.allocs)
    }

    pub fn held_back(&self, request: &MaintenanceRequest) -> impl Iterator<Item = &NodesPreview> {
        let is_held_back = |round: &&NodesPreview| {
            !round.blockers.is_empty() || round.plan.allocs.iter().any(|drained| holds_back(drained, &request.options))
        };
        self.rounds.iter().filter(is_held_back)
    }

    /// A rolling maintenance starts if any node can be drained, and leaves the others for last.
    pub fn can_start(&self, request: &MaintenanceRequest) -> bool {
        self.held_back(request).count() < self.rounds.len()
    }
}

/// Each node of a rolling maintenance is previewed as if it were the first.
pub fn preview(
    analysis: &Analysis,
    request: &MaintenanceRequest,
    limits: &MoveLimits,
    cancellation: &Cancellation,
) -> Preview {
    let MaintenanceRequest { nodes, options, .. } = request;
    let is_rolling = options.kind == MaintenanceKind::Rolling;
    let max_rounds = MIN_NODES_PREVIEWED.max(PREVIEW_BUDGET / analysis.cluster().allocs().count().max(1));
    let round = |nodes: &[NamedNode]| {
        let input = DrainInput {
            nodes: &nodes.iter().map(|node| node.id.clone()).collect(),
            later: &BTreeSet::new(),
            options,
            limits,
            cancellation,
            unmovable: &[],
            failing: &HashSet::new(),
            is_quick: is_rolling,
        };
        let blockers = nodes.iter().filter_map(|node| blockers::of_node(analysis, node, options));
        NodesPreview {
            nodes: nodes.to_vec(),
            blockers: blockers.map(|blocker| blocker.why).collect(),
            plan: plan_drain(analysis, &input),
        }
    };
    Preview {
        rounds: nodes.chunks(if is_rolling { 1 } else { nodes.len().max(1) }).take(max_rounds).map(round).collect(),
    }
}
