//! The coverage of one job on one node: why the job is missing, since when, and what would help.

use plimsoll_cluster::coverage::{Cause, Verdict};
use plimsoll_cluster::fit::{Ask, PRIORITY_GAP, Preemption, Reason};
use plimsoll_cluster::model::{Job, JobKind, Node};
use plimsoll_engine::reevaluate::could_close;
use plimsoll_shared::api::{NodeCoverage, PreemptionNote, PreemptionOutcome};
use plimsoll_shared::domain::State;

use crate::Presenter;

impl Presenter<'_> {
    /// `plans` counts how many more times the planner may run to find a remedy. With `None` it does not run.
    pub(crate) fn node_coverage(
        &self,
        job: &Job,
        node: &Node,
        verdict: &Verdict,
        plans: Option<&mut usize>,
    ) -> NodeCoverage {
        let history = &self.situation.history;
        let recalled = history.recall(&job.key, &node.id, verdict);
        let (missing, starting) = (verdict.state == State::Missing, recalled.is_starting(self.situation.now));
        let explain = |causes: &[Cause]| causes.iter().map(|cause| self.explain(job, cause, node, starting)).collect();
        let crowded = verdict.causes.iter().find(|cause| cause.reason.is_lack_of_room());
        let crowded = crowded.and_then(|cause| job.group(cause.group.as_ref()?));
        let plans = plans.filter(|_| job.kind == JobKind::System && verdict.is_starved());
        NodeCoverage {
            name: node.name.clone(),
            id: node.id.clone(),
            state: verdict.state,
            doubtful: verdict.is_doubtful(),
            starting,
            since: missing.then(|| history.since(&job.key, &node.id, verdict)).flatten(),
            reasons: explain(&recalled.causes),
            risks: explain(&verdict.risks),
            old_version: verdict.outdated,
            preemption: crowded.and_then(|group| self.preemption(&Ask::new(self.cluster(), job, group), node)),
            evaluable: missing && self.is_evaluable(job, node, verdict),
            fenced: self.cluster().is_fenced(node),
            remedy: plans.and_then(|plans| self.remedy(&job.key, node, plans)),
        }
    }

    pub(crate) fn is_evaluable(&self, job: &Job, node: &Node, verdict: &Verdict) -> bool {
        job.kind == JobKind::System
            && self.is_complete()
            && !self.cluster().is_paused()
            && could_close(self.analysis, job, node, verdict)
    }

    pub(crate) fn preemption(&self, ask: &Ask, node: &Node) -> Option<PreemptionNote> {
        let (kind, priority) = (ask.job.kind, ask.job.priority);
        let is_on = self.cluster().facts.scheduler.map(|scheduler| scheduler.lets_preempt(kind));
        let (outcome, prospect) = match ask.preemption(node, self.analysis.load(&node.id))? {
            Preemption::WouldWork => (PreemptionOutcome::WouldWork, Ok("would")),
            Preemption::MayWork => (PreemptionOutcome::MayWork, Ok("may")),
            Preemption::CannotFree(reason) => {
                (PreemptionOutcome::CannotFree, Err(format!("it cannot free {}", unfreeable(&reason))))
            }
            Preemption::PrioritiesTooClose { lowest } => {
                let needed = lowest.saturating_add(PRIORITY_GAP);
                let why = format!(
                    "the job's priority is {priority}, and it needs at least {needed} to preempt anything on this node"
                );
                (PreemptionOutcome::PrioritiesTooClose, Err(why))
            }
            Preemption::VictimsTooSmall => (
                PreemptionOutcome::VictimsTooSmall,
                Err("the allocations that it could preempt are too small".to_owned()),
            ),
        };
        let off = format!("Preemption is off for {} jobs", kind.word());
        let message = match (is_on, prospect) {
            (Some(true), Ok(would)) => {
                format!(
                    "Preemption {would} free enough capacity at the job's next evaluation, by stopping other allocations."
                )
            }
            (None, Ok(would)) => {
                let token = self.audience.scheduler_token();
                format!("Preemption {would} free enough capacity if it is on. {token} cannot read that setting.")
            }
            (Some(false), Ok(would)) => format!("{off}. Turning it on {would} free enough capacity."),
            (Some(false), Err(why)) => format!("{off}, and would not help: {why}."),
            (_, Err(why)) => format!("Preemption does not help: {why}."),
        };
        Some(PreemptionNote { outcome: if is_on == Some(false) { PreemptionOutcome::Off } else { outcome }, message })
    }
}

fn unfreeable(reason: &Reason) -> String {
    match reason {
        Reason::StaticPort { number, .. } | Reason::PortCollision { number, .. } => format!("port {number}"),
        Reason::Short { dimension, .. } => dimension.name().to_owned(),
        _ => "dynamic ports".to_owned(),
    }
}
