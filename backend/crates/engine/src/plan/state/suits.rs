//! What the evaluator says of a team and a site, room aside. Most groups ask the same of a node, so
//! they share their answers.

use std::cell::Cell;
use std::rc::Rc;

use itertools::Itertools;
use plimsoll_cluster::fit::{Apart, Ask, Reason};
use plimsoll_cluster::model::{Group, Job, MASK, Node, Target, Trait};

use super::{Board, SiteId, TeamId};

/// The last in order that applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Suit {
    Fits,
    /// A rule could not be judged, so Nomad may use the node, and a plan may not.
    Doubtful,
    /// It lacks a driver, a device or a network.
    Lacking,
    /// A constraint does not hold.
    Forbidden,
    /// It is outside the job's datacenters or pool.
    Untargeted,
}

pub struct Suits(Box<[Cell<Option<Suit>>]>);

impl Suits {
    pub fn new(sites: usize) -> Self {
        Self(vec![Cell::new(None); sites].into())
    }

    /// All that [`judge`] reads of a job.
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

    /// Nomad could put a copy there, if there were room.
    pub fn may_host(&self, team: TeamId, site: SiteId) -> bool {
        self[site].open && self.suit(team, site) == Suit::Fits
    }

    /// The same for teams that the same sites suit.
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
