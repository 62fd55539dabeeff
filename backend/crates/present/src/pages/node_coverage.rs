//! The coverage of one job on one node: why the job is missing, since when, and what would help.

use plimsoll_cluster::coverage::{CoverageCause, CoverageVerdict};
use plimsoll_cluster::fit::{MIN_PRIORITY_DELTA, PlacementRequest, Preemption, Reason};
use plimsoll_cluster::model::{Job, JobKind, Node};
use plimsoll_engine::reevaluate::could_close;
use plimsoll_shared::api::{NodeCoverage, PreemptionNote, PreemptionOutcome};
use plimsoll_shared::domain::CoverageState;

use crate::Presenter;

impl Presenter<'_> {
    /// `plans_left` counts how many more times the planner may run to find a remedy. With `None` it does not run.
    pub(crate) fn node_coverage(
        &self,
        job: &Job,
        node: &Node,
        verdict: &CoverageVerdict,
        plans_left: Option<&mut usize>,
    ) -> NodeCoverage {
        let history = &self.state.gap_history;
        let with_failures = history.with_past_failures(&job.key, &node.id, verdict);
        let missing = verdict.state == CoverageState::Missing;
        let starting = with_failures.is_starting(self.state.now);
        let explain = |causes: &[CoverageCause]| {
            causes.iter().map(|cause| self.explain_cause(job, cause, node, starting)).collect()
        };
        let exhausted = verdict.causes.iter().find(|cause| cause.reason.is_exhausted_resource());
        let exhausted = exhausted.and_then(|cause| job.group(cause.group.as_ref()?));
        let plans_left = plans_left.filter(|_| job.kind == JobKind::System && verdict.is_blocked_by_capacity());
        NodeCoverage {
            name: node.name.clone(),
            id: node.id.clone(),
            state: verdict.state,
            doubtful: verdict.is_uncertain(),
            starting,
            since: missing.then(|| history.since(&job.key, &node.id, verdict)).flatten(),
            reasons: explain(&with_failures.causes),
            risks: explain(&verdict.risks),
            old_version: verdict.outdated_version,
            preemption: exhausted
                .and_then(|group| self.preemption_note(&PlacementRequest::new(self.cluster(), job, group), node)),
            evaluable: missing && self.evaluation_could_close(job, node, verdict),
            fenced: self.cluster().is_fenced(node),
            remedy: plans_left.and_then(|plans_left| self.remedy_for_gap(&job.key, node, plans_left)),
        }
    }

    pub(crate) fn evaluation_could_close(&self, job: &Job, node: &Node, verdict: &CoverageVerdict) -> bool {
        job.kind == JobKind::System
            && self.is_complete()
            && !self.is_past()
            && !self.cluster().is_scheduler_paused()
            && could_close(self.analysis, job, node, verdict)
    }

    pub(crate) fn preemption_note(&self, request: &PlacementRequest, node: &Node) -> Option<PreemptionNote> {
        let kind = request.job.kind;
        let priority = request.job.priority;
        let is_on = self.cluster().region_info.scheduler.map(|scheduler| scheduler.allows_preemption_by(kind));
        let (outcome, result) = match request.preemption(node, self.analysis.load(&node.id))? {
            Preemption::WouldWork => (PreemptionOutcome::WouldWork, Ok("would")),
            Preemption::MayWork => (PreemptionOutcome::MayWork, Ok("may")),
            Preemption::CannotFree(reason) => {
                (PreemptionOutcome::CannotFree, Err(format!("it cannot free {}", resource_name(&reason))))
            }
            Preemption::PrioritiesTooClose { lowest } => {
                let needed = lowest.saturating_add(MIN_PRIORITY_DELTA);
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
        let off = format!("Preemption is off for {} jobs", kind.as_str());
        let message = match (is_on, result) {
            (Some(true), Ok(would_or_may)) => {
                format!(
                    "Preemption {would_or_may} free enough capacity at the job's next evaluation, by stopping other \
                     allocations."
                )
            }
            (None, Ok(would_or_may)) => {
                let token = self.audience.token_name_for_scheduler();
                format!("Preemption {would_or_may} free enough capacity if it is on. {token} cannot read that setting.")
            }
            (Some(false), Ok(would_or_may)) => format!("{off}. Turning it on {would_or_may} free enough capacity."),
            (Some(false), Err(why)) => format!("{off}, and would not help: {why}."),
            (_, Err(why)) => format!("Preemption does not help: {why}."),
        };
        Some(PreemptionNote { outcome: if is_on == Some(false) { PreemptionOutcome::Off } else { outcome }, message })
    }
}

fn resource_name(reason: &Reason) -> String {
    match reason {
        Reason::StaticPort { number, .. } | Reason::PortCollision { number, .. } => format!("port {number}"),
        Reason::Insufficient { dimension, .. } => dimension.name().to_owned(),
        _ => "dynamic ports".to_owned(),
    }
}
