//! Caches whether a group is feasible on a node, leaving capacity aside. Most groups have the same requirements, so
//! they share one cache.

use std::cell::Cell;
use std::rc::Rc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Apart, Ask, Reason};
use plimsoll_cluster::model::{Group, Job, MASK, Node, Target, Trait};

use super::{Board, SiteId, TeamId};

/// The result of the feasibility check. If several variants apply, the last one is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suit {
    Fits,
    /// A constraint could not be checked. Nomad may use the node, but a plan may not.
    Doubtful,
    /// The node is missing a driver, a device or a network.
    Lacking,
    /// The node does not meet a constraint.
    Forbidden,
    /// The node is outside the job's datacenters or node pool.
    Untargeted,
}

pub struct Suits(Box<[Cell<Option<Suit>>]>);

impl Suits {
    pub fn new(sites: usize) -> Self {
        Self(vec![Cell::new(None); sites].into())
    }

    /// Serializes everything that [`check_feasibility`] reads from a job.
    pub fn signature(job: &Job, group: &Group) -> String {
        let tasks = group.tasks.iter().map(|task| (&task.driver, &task.constraints, &task.devices)).collect_vec();
        let asked = (&job.datacenters, &job.pool, &job.constraints, &group.constraints, &group.network, &group.traits);
        serde_json::to_string(&(asked, tasks)).unwrap_or_default()
    }
}

impl Board<'_> {
    pub fn suit(&self, team: TeamId, site: SiteId) -> Suit {
        let known = &self[team].suits.0[site.index()];
        let suit = known.get().unwrap_or_else(|| judge(&self[team].ask, self[site].node));
        known.set(Some(suit));
        suit
    }

    /// Whether Nomad could place an allocation of the group on the node, given enough capacity.
    pub fn may_host(&self, team: TeamId, site: SiteId) -> bool {
        self[site].open && self.suit(team, site) == Suit::Fits
    }

    /// A number that is equal for groups with the same requirements, which are feasible on the same nodes.
    pub fn taste(&self, team: TeamId) -> usize {
        Rc::as_ptr(&self[team].suits).addr()
    }
}

fn judge(ask: &Ask, node: &Node) -> Suit {
    let suits = ask.filters(node).into_iter().map(|reason| match reason {
        Reason::Datacenter { .. } | Reason::NodePool { .. } => Suit::Untargeted,
        Reason::Constraint(_) | Reason::Implied(..) => Suit::Forbidden,
        Reason::Unknown(_) => Suit::Doubtful,
        _ => Suit::Lacking,
    });
    let unjudged = ask.separations().any(|separation| match separation.apart {
        Apart::Hosts => false,
        Apart::Property(limit) => limit.is_none() || Target::parse(&separation.rule.left).on(node) == Some(MASK),
    });
    let doubt = (unjudged || ask.group.has(Trait::Numa)).then_some(Suit::Doubtful);
    suits.chain(doubt).max().unwrap_or(Suit::Fits)
}
