//! Caches whether a group is feasible on a node, leaving capacity aside. Most groups have the same requirements, so
//! they share one cache.

use std::cell::Cell;
use std::rc::Rc;

use itertools::Itertools;
use plimsoll_cluster::fit::{DistinctKind, PlacementRequest, Reason};
use plimsoll_cluster::model::{Group, GroupFeature, Job, Node, REDACTED, Target};

use super::{GroupIx, NodeIx, SearchState};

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
    pub fn new(sites: usize) -> Self {
        Self(vec![Cell::new(None); sites].into())
    }

    /// Serializes everything that [`check_feasibility`] reads from a job.
    pub fn cache_key(job: &Job, group: &Group) -> String {
        let tasks = group.tasks.iter().map(|task| (&task.driver, &task.constraints, &task.devices)).collect_vec();
        let asked =
            (&job.datacenters, &job.pool, &job.constraints, &group.constraints, &group.network, &group.features);
        serde_json::to_string(&(asked, tasks)).unwrap_or_default()
    }
}

impl SearchState<'_> {
    pub fn feasibility(&self, team: GroupIx, site: NodeIx) -> Feasibility {
        let known = &self[team].feasibility.0[site.index()];
        let suit = known.get().unwrap_or_else(|| check_feasibility(&self[team].request, self[site].node));
        known.set(Some(suit));
        suit
    }

    /// Whether Nomad could place an allocation of the group on the node, given enough capacity.
    pub fn may_host(&self, team: GroupIx, site: NodeIx) -> bool {
        self[site].schedulable && self.feasibility(team, site) == Feasibility::Feasible
    }

    /// A number that is equal for groups with the same requirements, which are feasible on the same nodes.
    pub fn feasibility_class(&self, team: GroupIx) -> usize {
        Rc::as_ptr(&self[team].feasibility).addr()
    }
}

fn check_feasibility(ask: &PlacementRequest, node: &Node) -> Feasibility {
    let suits = ask.filter_reasons(node).into_iter().map(|reason| match reason {
        Reason::Datacenter { .. } | Reason::NodePool { .. } => Feasibility::NotTargeted,
        Reason::Constraint(_) | Reason::Implied(..) => Feasibility::ConstraintFails,
        Reason::Unknown(_) => Feasibility::Unknown,
        _ => Feasibility::MissingCapability,
    });
    let unjudged = ask.distinct_rules().any(|separation| match separation.kind {
        DistinctKind::Hosts => false,
        DistinctKind::Property(limit) => {
            limit.is_none() || Target::parse(&separation.rule.left).resolve(node) == Some(REDACTED)
        }
    });
    let doubt = (unjudged || ask.group.has(GroupFeature::Numa)).then_some(Feasibility::Unknown);
    suits.chain(doubt).max().unwrap_or(Feasibility::Feasible)
}
