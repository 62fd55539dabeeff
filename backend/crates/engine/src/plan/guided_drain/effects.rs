//! Judges what Nomad's drain does to the allocations that are left to it: the effect on each, the consent that it
//! needs, and what forbids the drain.

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, Group, Job, JobKind, MoveMeta, has_protected_sticky_disk};
use plimsoll_shared::domain::{Consent, DrainEffect, Method};
use serde::{Deserialize, Serialize};

use super::moves::Moves;
use super::{DrainInput, DrainedAlloc};
use crate::plan::drain::{AllocForecast, AllocOutcome, DrainDelay, DrainForecast};
use crate::plan::state::{GroupRisks, is_tied_to_node};

/// What forbids a drain, unless the operator names the job. Each message continues a sentence that starts with the
/// allocation's name. A maintenance stores these, so never rename a variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum AllocProblem {
    #[error("has no other node with enough free capacity")]
    NoCapacity,
    #[error("would not be replaced, because of its job's unfinished deployment")]
    NotReplaced,
    #[error("would be replaced with a job version that has failed, or has not been healthy yet")]
    BadVersion,
    #[error("may not fit on another node, and Plimsoll cannot check that")]
    Unknown,
    #[error("runs on another node, and could be preempted by a replacement")]
    Preempted,
    #[error("is in a group that is already missing a working allocation")]
    GroupDegraded,
    #[error("has a migrate block with max_parallel = 0")]
    NeverMigrates,
    #[error("is opted out of moves with the meta key plimsoll.move")]
    OptedOut,
    #[error("may only be moved start-first, because of its meta key plimsoll.move")]
    StartFirstOnly,
}

impl AllocProblem {
    /// Whether naming the job lets the drain go ahead.
    pub fn can_be_allowed(self) -> bool {
        self != Self::StartFirstOnly
    }
}

pub fn of_rest(moves: &Moves, rest: &DrainForecast, input: &DrainInput) -> Vec<DrainedAlloc> {
    let cluster = moves.after.cluster();
    // The forecast also has the allocations of nodes that somebody else is draining.
    let is_affected = |forecast: &&AllocForecast| {
        input.nodes.contains(&forecast.alloc.node)
            || forecast.outcome == AllocOutcome::Stays
            || forecast.preempted_by.as_ref().is_some_and(|other| input.nodes.contains(&other.node))
    };
    let judge = |forecast: &AllocForecast| {
        let alloc = &forecast.alloc;
        let verdict = match cluster.job_of(alloc).zip(cluster.group_of(alloc)) {
            _ if !input.nodes.contains(&alloc.node) => Verdict::forbidden(DrainEffect::Dip, AllocProblem::Preempted),
            Some((job, group)) => AllocInDrain { cluster, job, group, forecast, moves, rest, input }.judge(),
            None => Verdict::forbidden(DrainEffect::Lost, AllocProblem::Unknown),
        };
        DrainedAlloc {
            alloc: alloc.clone(),
            effect: verdict.effect,
            to: if let AllocOutcome::Moves(node) = &forecast.outcome { Some(node.clone()) } else { None },
            is_steered: false,
            is_batch: forecast.delay == Some(DrainDelay::Batch),
            is_working: is_working(alloc, input),
            missing_consent: input.missing_consent(alloc, &verdict.risks),
            risks: verdict.risks,
            problem: verdict.problem,
            is_named: input.is_allowed(alloc),
            fallback: moves.fallbacks.get(&alloc.id).filter(|_| verdict.effect == DrainEffect::Dip).cloned(),
            is_waited_for_in_vain: match forecast.delay {
                Some(DrainDelay::NeverMigrates) => true,
                Some(DrainDelay::SiblingNotReplaced) => verdict.effect == DrainEffect::WaitsForNode,
                Some(DrainDelay::TooFewHealthy { .. }) => {
                    !is_working(alloc, input) || verdict.effect == DrainEffect::WaitsForNode
                }
                _ => false,
            },
        }
    };
    rest.allocs.iter().filter(is_affected).map(judge).collect()
}

fn is_working(alloc: &Alloc, input: &DrainInput) -> bool {
    alloc.is_live() && alloc.is_main_task_running() && !input.failing.contains(&alloc.id)
}

struct Verdict {
    effect: DrainEffect,
    risks: Vec<Consent>,
    problem: Option<AllocProblem>,
}

impl Verdict {
    fn forbidden(effect: DrainEffect, problem: AllocProblem) -> Self {
        Self { effect, risks: Vec::new(), problem: Some(problem) }
    }
}

struct AllocInDrain<'a> {
    cluster: &'a Cluster,
    job: &'a Job,
    group: &'a Group,
    forecast: &'a AllocForecast,
    moves: &'a Moves,
    rest: &'a DrainForecast,
    input: &'a DrainInput<'a>,
}

impl AllocInDrain<'_> {
    fn judge(&self) -> Verdict {
        let meta = MoveMeta::of(self.job, self.group);
        let effect = self.effect();
        let mut risks = match effect {
            DrainEffect::Dip | DrainEffect::NoDowntime => {
                GroupRisks::of(self.group, &meta).of_move(Method::StopFirst, None).for_operator
            }
            DrainEffect::Lost | DrainEffect::WaitsForNode => Vec::new(),
        };
        risks.retain(|risk| *risk != Consent::Downtime);
        risks.extend(self.means_downtime(effect).then_some(Consent::Downtime));
        risks.extend(self.leaves_data(effect).then_some(Consent::LocalMounts));
        let risks = risks.into_iter().filter(|risk| !meta.accepts.contains(risk)).sorted().dedup().collect();
        Verdict { effect, risks, problem: self.problem(effect, &meta) }
    }

    fn effect(&self) -> DrainEffect {
        match self.forecast.outcome {
            _ if self.job.kind != JobKind::Service => DrainEffect::Lost,
            AllocOutcome::NoNode => DrainEffect::WaitsForNode,
            AllocOutcome::NotReplaced | AllocOutcome::CanaryDropped => DrainEffect::Lost,
            _ => DrainEffect::Dip,
        }
    }

    fn siblings(&self) -> impl Iterator<Item = &Alloc> {
        let Alloc { key, group, .. } = &*self.forecast.alloc;
        self.cluster.allocs_of_group(key, group).map(|alloc| &**alloc).filter(|alloc| !alloc.canary)
    }

    fn working_siblings(&self) -> impl Iterator<Item = &Alloc> {
        self.siblings().filter(|alloc| is_working(alloc, self.input))
    }

    /// Whether the allocation works, and either nothing replaces it or its group may have no other that works.
    fn means_downtime(&self, effect: DrainEffect) -> bool {
        let AllocForecast { alloc, at_risk, .. } = self.forecast;
        let is_only_here = || self.working_siblings().all(|other| self.input.nodes.contains(&other.node));
        let is_degraded = || self.working_siblings().count() < self.group.count;
        let goes_down = || {
            self.rest.downtime.iter().any(|other| other.belongs_to(&alloc.key, &alloc.group))
                || (is_only_here() && (*at_risk || is_degraded()))
        };
        // A failing check does not prove that the allocation serves nobody, so only a task that is down is exempt.
        self.job.kind != JobKind::Service
            || (alloc.is_main_task_running() && (effect != DrainEffect::Dip || goes_down()))
    }

    /// Nomad hands a sticky disk only to a replacement that it places at once, and then only if it may migrate it.
    fn leaves_data(&self, effect: DrainEffect) -> bool {
        let has_own_volume = self.group.volumes.iter().any(is_tied_to_node);
        let may_start_elsewhere = effect == DrainEffect::Dip || !self.moves.tied.contains(&self.forecast.alloc.id);
        self.job.kind == JobKind::Service
            && (has_protected_sticky_disk(self.job, self.group)
                || (may_start_elsewhere && (has_own_volume || self.group.host_data().is_some())))
    }

    fn problem(&self, effect: DrainEffect, meta: &MoveMeta) -> Option<AllocProblem> {
        let AllocForecast { alloc, outcome, delay, .. } = self.forecast;
        if self.job.kind != JobKind::Service {
            return None;
        } else if meta.opts_out {
            return Some(AllocProblem::OptedOut);
        } else if !self.siblings().any(|other| other.is_live() && other.is_main_task_running()) {
            // The drain cannot make a service worse that is already down.
            return None;
        }
        let is_working = is_working(alloc, self.input);
        let is_degraded = self.working_siblings().count() < self.group.count;
        Some(match (outcome, delay) {
            (AllocOutcome::NoNode, _) if !self.moves.tied.contains(&alloc.id) => AllocProblem::NoCapacity,
            (AllocOutcome::NotReplaced | AllocOutcome::CanaryDropped, _) => AllocProblem::NotReplaced,
            (
                AllocOutcome::FailedVersion(_) | AllocOutcome::FailingVersion(_) | AllocOutcome::UnprovenVersion(_),
                _,
            ) => AllocProblem::BadVersion,
            (AllocOutcome::UnknownFit | AllocOutcome::UnknownVersion, _) => AllocProblem::Unknown,
            (_, Some(DrainDelay::NeverMigrates)) => AllocProblem::NeverMigrates,
            (_, Some(DrainDelay::TooFewHealthy { .. })) if is_working => AllocProblem::GroupDegraded,
            // A replica that waits for its node while another is down may cost the group its quorum.
            (AllocOutcome::NoNode, _) if is_working && is_degraded => AllocProblem::GroupDegraded,
            _ if meta.start_first_only && effect == DrainEffect::Dip && is_working => AllocProblem::StartFirstOnly,
            _ => return None,
        })
    }
}
