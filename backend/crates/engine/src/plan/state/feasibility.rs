//! Caches whether a group is feasible on a node, leaving capacity aside. Most groups have the same requirements, so
//! they share one cache.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use itertools::Itertools;
use plimsoll_cluster::fit::{DistinctKind, PlacementRequest, Reason};
use plimsoll_cluster::model::{Group, GroupFeature, Job, Node, REDACTED, Target};

use super::{GroupIx, GroupState, NodeIx, SearchState};

/// The result of the feasibility check. If several variants apply, the last one is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Feasibility {
    Feasible,
    /// A constraint could not be checked. Nomad may use the node, but a plan may not.
    Unknown,
    /// The node is missing a driver, a device or a network.
    MissingCapability,
    /// The node does not meet a constraint.
    ConstraintFails,
    /// The node is outside the job's datacenters or node pool.
    NotTargeted,
}

pub struct FeasibilityCache(Box<[Cell<Option<Feasibility>>]>);

impl FeasibilityCache {
    pub fn new(nodes: usize) -> Self {
        Self(vec![Cell::new(None); nodes].into())
    }

    /// Serializes everything that [`check_feasibility`] reads from a job.
    pub fn cache_key(job: &Job, group: &Group) -> String {
        let tasks = group.tasks.iter().map(|task| (&task.driver, &task.constraints, &task.devices)).collect_vec();
        // Nearly every job has its own port labels and numbers, and they do not decide where it is feasible.
        let host_networks: BTreeSet<_> = group.network.ports.iter().map(|port| &port.host_network).collect();
        let network = (&group.network.mode, host_networks);
        let requirements =
            (&job.datacenters, &job.pool, &job.constraints, &group.constraints, network, &group.features);
        serde_json::to_string(&(requirements, tasks)).unwrap_or_default()
    }
}

impl SearchState<'_> {
    pub fn feasibility(&self, group: GroupIx, node: NodeIx) -> Feasibility {
        self.feasibility_of(&self[group], node)
    }

    /// Like [`Self::feasibility`], for a group that need not be part of the state yet.
    pub(super) fn feasibility_of(&self, group: &GroupState, node: NodeIx) -> Feasibility {
        let known = &group.feasibility.0[node.index()];
        let feasibility = known.get().unwrap_or_else(|| check_feasibility(&group.request, self[node].node));
        known.set(Some(feasibility));
        feasibility
    }

    /// Whether Nomad could place an allocation of the group on the node, given enough capacity.
    pub fn may_host(&self, group: GroupIx, node: NodeIx) -> bool {
        self[node].schedulable && self.feasibility(group, node) == Feasibility::Feasible
    }

    /// A number that is equal for groups with the same requirements, which are feasible on the same nodes.
    pub fn feasibility_class(&self, group: GroupIx) -> usize {
        Rc::as_ptr(&self[group].feasibility).addr()
    }
}

fn check_feasibility(request: &PlacementRequest, node: &Node) -> Feasibility {
    let results = request.filter_reasons(node).into_iter().map(|reason| match reason {
        Reason::Datacenter { .. } | Reason::NodePool { .. } => Feasibility::NotTargeted,
        Reason::Constraint(_) | Reason::Implied(..) => Feasibility::ConstraintFails,
        Reason::Unknown(_) => Feasibility::Unknown,
        _ => Feasibility::MissingCapability,
    });
    let is_unknown = request.distinct_rules().any(|distinct| match distinct.kind {
        DistinctKind::Hosts => false,
        DistinctKind::Property(limit) => {
            limit.is_none() || Target::parse(&distinct.rule.left).resolve(node) == Some(REDACTED)
        }
    });
    let unknown = (is_unknown || request.group.has(GroupFeature::Numa)).then_some(Feasibility::Unknown);
    results.chain(unknown).max().unwrap_or(Feasibility::Feasible)
}
