//! What keeps a node from being drained, or from being returned to service.

use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Node, NotPlannable, opts_out};
use plimsoll_cluster::side_effects::SideEffect;
use plimsoll_shared::domain::{MaintenanceKind, MaintenanceOptions, NamedNode, SchedulingStatus};
use plimsoll_shared::ids::{JobKey, RunId};

use super::step::BLOCKER_TIMEOUT;
use super::{Maintenance, Reason};
use crate::plan::{AllocProblem, DrainPlan, DrainedAlloc};

pub(super) struct Blocker {
    pub why: Reason,
    /// How long it is worth waiting for it to clear.
    pub timeout: Duration,
}

impl Blocker {
    fn new(why: Reason, is_temporary: bool) -> Self {
        Self { why, timeout: if is_temporary { BLOCKER_TIMEOUT } else { Duration::ZERO } }
    }
}

fn is_allowed(options: &MaintenanceOptions, job: &JobKey) -> bool {
    options.allow.iter().any(|name| job.matches_name(&job.job, name))
}

/// What keeps a node from being drained, whatever it runs.
pub(super) fn of_node(analysis: &Analysis, named: &NamedNode, options: &MaintenanceOptions) -> Option<Blocker> {
    let name = named.name.clone();
    let Some(node) = analysis.cluster().nodes.get(&named.id) else {
        return Some(Blocker::new(Reason::NodeGone { node: name }, false));
    };
    match analysis.cluster().scheduling_status(node) {
        status if !status.is_up() => Some(Blocker::new(Reason::NodeUnavailable { node: name, status }, true)),
        SchedulingStatus::Draining => Some(Blocker::new(Reason::MadeIneligibleByOthers { node: name }, false)),
        SchedulingStatus::Ineligible if options.kind == MaintenanceKind::Rolling => {
            Some(Blocker::new(Reason::MadeIneligibleByOthers { node: name }, false))
        }
        _ if opts_out(&node.meta) => Some(Blocker::new(Reason::NodeOptedOut { node: name }, false)),
        _ => of_evaluating(analysis, node, options),
    }
}

/// Draining a node and making it eligible both evaluate its jobs, which can roll a failed version out on other nodes.
pub(super) fn of_evaluating(analysis: &Analysis, node: &Node, options: &MaintenanceOptions) -> Option<Blocker> {
    let effect = SideEffect::all_of_node(analysis, node).find(|effect| !is_allowed(options, &effect.job))?;
    let is_temporary = effect.is_temporary();
    Some(Blocker::new(Reason::SideEffect { node: node.name.clone(), effect }, is_temporary))
}

/// Whether an allocation holds its node back. A rolling maintenance waits for a batch allocation, and needs consent
/// only to kill it.
pub fn holds_back(drained: &DrainedAlloc, options: &MaintenanceOptions) -> bool {
    let is_waited_for = drained.is_batch && options.kind == MaintenanceKind::Rolling;
    !drained.is_permitted() && !is_waited_for
}

/// The first allocation that keeps the planned drain from going ahead.
pub(super) fn of_allocs(analysis: &Analysis, plan: &DrainPlan, options: &MaintenanceOptions) -> Option<Blocker> {
    let drained = plan.allocs.iter().find(|drained| holds_back(drained, options))?;
    let alloc = drained.alloc.alloc_name();
    let node = analysis.cluster().node_name(&drained.alloc.node).to_owned();
    Some(match drained.open_problem() {
        Some(problem) => {
            let is_permanent = matches!(problem, AllocProblem::OptedOut | AllocProblem::NeverMigrates);
            Blocker::new(Reason::Forbidden { alloc, node, problem }, !is_permanent)
        }
        None => Blocker::new(
            Reason::NeedsConsent { alloc, node, risks: drained.missing_consent.clone() },
            drained.fallback.as_ref().is_some_and(|why| why.is_temporary()),
        ),
    })
}

/// Why a node is not returned to service.
#[derive(Debug, thiserror::Error)]
pub enum ReturnRefusal {
    #[error("there is no node named {0}")]
    Unknown(String),
    #[error("several nodes are named {0}; give the ID of one")]
    Ambiguous(String),
    #[error("{0} is {status}; start its client first", status = .1.into_str())]
    NotUp(String, SchedulingStatus),
    #[error("{0} is fenced by a run; run `plimsoll recover`")]
    Fenced(String),
    #[error(
        "the maintenance {1} is working on {0}, and returns it once it is drained and said to be done; or pause it \
         first"
    )]
    InMaintenance(String, RunId),
    #[error(
        "{0} stays ineligible until {condition}: otherwise {1}. {advice} \
         To accept that, run `nomad node eligibility -enable`",
        condition = .1.condition(),
        advice = .1.advice()
    )]
    Harmful(String, Box<SideEffect>),
    #[error("nothing can be changed now: {0}")]
    NotPlannable(#[from] NotPlannable),
}

/// Finds the node that an operator wants back in service, and checks that making it eligible harms nothing.
pub fn check_return<'a, 'm>(
    analysis: &'a Analysis,
    name: &str,
    mut maintenances: impl Iterator<Item = &'m Maintenance>,
) -> Result<&'a Node, ReturnRefusal> {
    let cluster = analysis.cluster();
    cluster.check_plannable()?;
    let node = match cluster.nodes_in_use_named(name)[..] {
        [] => return Err(ReturnRefusal::Unknown(name.to_owned())),
        [node] => node,
        _ => return Err(ReturnRefusal::Ambiguous(name.to_owned())),
    };
    let name = node.name.clone();
    let works_on_it = |maintenance: &&Maintenance| {
        let is_active = !maintenance.is_over() && maintenance.pause.is_none();
        is_active && maintenance.round_nodes().any(|entry| maintenance.node(entry).id == node.id)
    };
    match cluster.scheduling_status(node) {
        SchedulingStatus::Ready => Ok(node),
        SchedulingStatus::Fenced => Err(ReturnRefusal::Fenced(name)),
        status if !status.is_up() => Err(ReturnRefusal::NotUp(name, status)),
        _ if let Some(maintenance) = maintenances.find(works_on_it) => {
            Err(ReturnRefusal::InMaintenance(name, maintenance.id.clone()))
        }
        _ => SideEffect::of_node(analysis, node)
            .map_or(Ok(node), |effect| Err(ReturnRefusal::Harmful(name, effect.into()))),
    }
}
