//! A plan comes back from a file or a browser, so nothing in it is trusted. It is checked whole
//! before a run begins.

use itertools::Itertools;

use super::recheck::{Recheck, foresee};
use super::{Limits, Options, Unsound, soundness};
use crate::analysis::Analysis;
use crate::model::Cluster;
use crate::names::AllocId;
use crate::view::{Goal, Move, Plan};

/// A plan that makes sense for this cluster as it is now. Only such a plan can be run.
#[derive(Debug)]
pub struct Approved(Plan);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Rejection {
    #[error(
        "the plan has format {0}, and this release reads format {current}; use the release that made it, or plan again",
        current = Plan::FORMAT
    )]
    Format(u32),
    #[error("the plan is for the region {planned}, and this is {actual}; set NOMAD_REGION, or plan again")]
    Region { planned: String, actual: String },
    #[error("the plan was made for another cluster: none of its nodes exists here; check NOMAD_ADDR")]
    OtherCluster,
    #[error("the plan has no moves")]
    Empty,
    #[error("the plan has been edited: {0}; plan again")]
    Nonsense(String),
    #[error("the cluster has changed since the plan was made: {0}; plan again")]
    Stale(String),
    #[error("nothing can be moved now: {0}")]
    Unsound(#[from] Unsound),
}

impl Approved {
    pub fn check(mut plan: Plan, analysis: &Analysis, limits: &Limits) -> Result<Self, Rejection> {
        let cluster = analysis.cluster();
        if plan.format != Plan::FORMAT {
            return Err(Rejection::Format(plan.format));
        }
        if plan.region != cluster.facts.region {
            return Err(Rejection::Region { planned: plan.region, actual: cluster.facts.region.clone() });
        }
        if plan.moves.is_empty() {
            return Err(Rejection::Empty);
        }
        if !plan.moves.iter().flat_map(|m| [&m.from_id, &m.to_id]).any(|id| cluster.nodes.contains_key(id)) {
            return Err(Rejection::OtherCluster);
        }
        soundness(cluster)?;
        if let Some(twice) = plan.moves.iter().duplicates_by(|planned| &planned.alloc).next() {
            return Err(Rejection::Nonsense(format!("it moves {} twice", twice.label())));
        }
        if !Options::TOLERANCES.contains(&plan.aims.tolerance) {
            return Err(Rejection::Nonsense(format!("its tolerance is {} points", plan.aims.tolerance)));
        }
        if plan.max_fence == 0 {
            return Err(Rejection::Nonsense("its largest fence has no nodes".to_owned()));
        }
        for planned in &plan.moves {
            describes_truly(cluster, planned)?;
            if !plan.aims.goals.contains(&planned.goal) || (planned.goal == Goal::Coverage && plan.gaps.is_empty()) {
                return Err(Rejection::Nonsense(format!("moving {} serves none of its goals", planned.label())));
            }
        }
        if let Some(gap) = plan.gaps.iter().find(|gap| {
            gap.groups.is_empty() || cluster.nodes.get(&gap.node_id).is_some_and(|node| node.name != gap.node)
        }) {
            return Err(Rejection::Nonsense(format!(
                "the gap of {} on {} is not as it was planned",
                gap.key, gap.node
            )));
        }
        plan.max_fence = plan.max_fence.min(limits.max_fence);
        let limits = Limits { max_fence: plan.max_fence, ..limits.clone() };
        let (verdicts, _) = foresee(analysis, &plan.moves, &plan.aims, &limits);
        // The mean shifts with every start and stop, so a run may drop a move for balance and go on.
        let has_work = verdicts.contains(&None);
        let is_spare = |planned: &Move, verdict: &Recheck| {
            has_work && planned.goal == Goal::Balance && matches!(verdict, Recheck::Skip(_))
        };
        let mut hitches = plan
            .moves
            .iter()
            .zip(verdicts)
            .filter_map(|(planned, verdict)| verdict.filter(|it| !is_spare(planned, it)));
        match hitches.next() {
            Some(Recheck::Skip(why) | Recheck::Halt(why)) => Err(Rejection::Stale(why)),
            _ => Ok(Self(plan)),
        }
    }

    /// The plan without some moves, and without the moves and gaps that depend on them.
    pub fn without(self, declined: &[AllocId], analysis: &Analysis, limits: &Limits) -> Plan {
        let Self(mut plan) = self;
        plan.moves.retain(|planned| !declined.contains(&planned.alloc));
        loop {
            let (verdicts, closed) = foresee(analysis, &plan.moves, &plan.aims, limits);
            let is_lost = |verdict: &Option<Recheck>| matches!(verdict, Some(Recheck::Skip(_) | Recheck::Halt(_)));
            let Some(lost) = verdicts.iter().position(is_lost) else {
                plan.gaps.retain(|gap| closed.contains(&(gap.key.clone(), gap.node_id.clone())));
                return plan;
            };
            plan.moves.remove(lost);
        }
    }

    pub fn plan(&self) -> &Plan {
        &self.0
    }
}

/// The operator approves by name and node, and the run stops by ID. They must be the same thing.
fn describes_truly(cluster: &Cluster, planned: &Move) -> Result<(), Rejection> {
    let label = planned.label();
    let alloc = cluster.alloc(&planned.alloc).filter(|alloc| alloc.is_settled());
    let alloc = alloc.ok_or_else(|| Rejection::Stale(format!("{label} no longer runs on {}", planned.from)))?;
    let actual = (&alloc.key, &alloc.name, &alloc.node, cluster.node_name(&alloc.node));
    if actual != (&planned.key, &planned.name, &planned.from_id, &planned.from) {
        let id = alloc.id.short();
        return Err(Rejection::Nonsense(format!("allocation {id} is not {label} on {}", planned.from)));
    }
    changed_version(cluster, planned).map_or(Ok(()), |why| Err(Rejection::Stale(why)))
}

pub(super) fn changed_version(cluster: &Cluster, planned: &Move) -> Option<String> {
    let version = cluster.jobs.get(&planned.key).map(|job| job.version);
    (version != Some(planned.job_version))
        .then(|| format!("{} is no longer at version {}", planned.key, planned.job_version))
}
