//! The words for what a run records: its events, its reasons and the remarks in its result.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::MAX_AUTO_LIFT_AGE;
use plimsoll_engine::run::{Event, JobOnNode, JobOnNodes, NewMove, NewPlan, ProblemMetric, Reason, Remark, Sample};
use plimsoll_shared::domain::ReplanSummary;
use plimsoll_shared::ids::{AllocId, AllocName};
use plimsoll_shared::text::{self, capitalised_sentence, count, sentence};

/// A line of a run's log.
pub fn describe_event(event: &Event) -> String {
    let with_reason = |lead: &str, why: &Reason| format!("{lead}: {}", sentence(&describe_reason(why)));
    match event {
        Event::Approved { moves, by } => format!("{} approved by {by}.", count(*moves, "move")),
        Event::Waiting { why } => with_reason("Waiting", why),
        Event::Pausing { why } => with_reason("Pausing", why),
        Event::Halting { why } => with_reason("Halting", why),
        Event::Stopping { why } => with_reason("Stopping", why),
        Event::Resuming { why } => with_reason("Resuming", why),
        Event::Stepping { why } => with_reason("One more move", why),
        Event::CleaningUp => "Cleaning up.".to_owned(),

        Event::Skipped { alloc, why } => with_reason(&format!("Skipped the move of {alloc}"), why),
        Event::Placed { alloc, node, placement } => {
            format!("{alloc} was placed on {node} ({}).", placement.description())
        }
        Event::OldEnded { alloc } => format!("The old allocation of {alloc} has ended."),
        Event::Healthy { alloc } => format!("{alloc} is healthy."),
        Event::Superseded { alloc, why } => with_reason(&format!("No longer following {alloc}"), why),

        Event::Fenced { nodes } => format!("Fenced {} (briefly ineligible).", text::list(nodes, usize::MAX)),
        Event::Stopped { alloc, node } => format!("Stopped {alloc} on {node}."),
        Event::NotStopped { alloc, why } => with_reason(&format!("Did not stop {alloc}"), why),
        Event::StopUnanswered { alloc, error } => {
            format!("Nomad did not answer the request to stop {alloc} ({error}). Checking whether it stopped.")
        }
        Event::NotPlaced { seconds } => format!("Nomad has not placed a replacement after {}.", duration(*seconds)),
        Event::Lifted { is_complete: true } => "All fenced nodes are eligible again.".to_owned(),
        Event::Lifted { is_complete: false } => "Lifted the fence.".to_owned(),
        // These reasons start with the name of a node or a job, which must keep its case.
        Event::NotLifted { why: why @ Reason::LiftFailed { .. } }
        | Event::NotRestored { why: why @ (Reason::RestoreFailed { .. } | Reason::PinKept { .. }) } => {
            sentence(&describe_reason(why))
        }
        Event::NotLifted { why } | Event::NotRestored { why } => capitalised_sentence(&describe_reason(why)),
        Event::KeptIneligible { nodes } => format!("Left ineligible, as asked: {}.", names(nodes)),
        Event::IneligibleByOthers { nodes } => {
            format!("Left ineligible, because somebody else seems to have set that: {}.", names(nodes))
        }

        Event::Pinned { job, version } => {
            format!("Pinned {job}: its temporary version {version} starts the replacements.")
        }
        Event::Promoted { job } => {
            format!("The replacements of {job} are healthy and promoted, so Nomad stops the old allocations.")
        }
        Event::BackingOut { job, why } => with_reason(&format!("Undoing the move of {job}"), why),
        Event::Restored { job, original } => format!("Restored {job}: it is the same as version {original} again."),
        Event::Unpinned { job } => format!("{job} is no longer pinned."),

        Event::Evaluating { node } => format!("Asking Nomad to evaluate {node}."),
        Event::NotEvaluated { why } => with_reason("No evaluation was made", why),
        Event::GapClosed { job, node } => format!("{job} runs on {node}."),
        Event::GapNotStarted { job, node } => format!("{job} is placed on {node}, but has not started."),
        Event::GapOpen { job, node } => format!("{job} does not run on {node}."),
        Event::Text(line) => line.clone(),
    }
}

/// A clause without a full stop.
pub fn describe_reason(reason: &Reason) -> String {
    let replacement = |alloc: &AllocName, id: &AllocId| format!("the replacement of {alloc} ({})", id.short());
    match reason {
        Reason::Done { moved, gaps, only_gap } => describe_success(*moved, *gaps, only_gap.as_ref()),
        Reason::MovesFailed { reasons } => list(reasons, describe_reason),
        Reason::GapsOpen { gaps } => {
            list(gaps, |JobOnNode { job, node }| format!("{job} is still missing from {node}"))
        }
        Reason::Requested { clause } | Reason::RequestFailed { error: clause } | Reason::Text(clause) => clause.clone(),
        Reason::StepMode => "each move waits for an operator".to_owned(),
        Reason::TimeLimit => "its time limit has passed".to_owned(),
        Reason::TokenExpiring => {
            "the run's token is about to expire, and it could not finish a move after that".to_owned()
        }
        Reason::NotResumed { seconds } => format!("nobody resumed it within {}", duration(*seconds)),
        Reason::EndedWhilePaused { paused_for, ended_for } => {
            format!("it was paused because {}, and {}", describe_reason(paused_for), describe_reason(ended_for))
        }
        Reason::Crashed => "the Plimsoll process that was running it ended unexpectedly".to_owned(),
        Reason::LockLost { error } => format!("its lock could not be renewed: {error}"),
        Reason::JournalFailed { error } => format!("the journal could not be written: {error}"),
        Reason::UnexpectedResult { phase } => {
            format!("an internal error occurred (unexpected result in the phase {phase:?})")
        }
        Reason::Unreachable { error } => format!("Nomad could not be read: {error}"),
        Reason::NotPlannable { cause } => cause.to_string(),
        Reason::Blocked { reason } => reason.to_string(),

        Reason::OldNotEnded { alloc, seconds } => {
            format!("the old allocation of {alloc} has not ended after {}", duration(*seconds))
        }
        Reason::NoReplacement { alloc } => format!("Nomad has not placed a replacement for {alloc}"),
        Reason::NoNode { alloc } => format!("Nomad found no node for {alloc}"),
        Reason::ReplacementFailed { alloc, id } => format!("{} has failed", replacement(alloc, id)),
        Reason::ReplacementUnhealthy { alloc, id } => format!("{} is unhealthy", replacement(alloc, id)),
        Reason::ReplacementSlow { alloc, id, seconds } => {
            format!("{} is not healthy after {}", replacement(alloc, id), duration(*seconds))
        }
        Reason::ReplacementStopped => "somebody else has stopped its replacement".to_owned(),
        Reason::JobPurged { job } => format!("{job} has been purged"),
        Reason::JobStopped { job } => format!("{job} has been stopped"),
        Reason::JobChanged { job } => format!("{job} has been updated or scaled"),

        Reason::FenceFailed { error } => format!("the fence could not be set, so nothing was stopped: {error}"),
        Reason::FenceSlow => "the fence could not be set, so nothing was stopped: it took too long".to_owned(),
        Reason::SourceIneligible { node } => format!("somebody else has just made {node} ineligible"),
        Reason::StopRefused { alloc, error } => format!("Nomad refused to stop {alloc}: {error}"),
        Reason::StopLost { alloc } => format!("the stop of {alloc} never reached Nomad"),
        Reason::PlacedBack { alloc, node } => format!("{alloc} was placed back on {node}"),
        Reason::RepeatedMisses { count } => format!("{count} replacements in a row were placed on unintended nodes"),
        Reason::OthersStopped { losses } => describe_losses(losses),
        Reason::LiftFailed { nodes, error } => format!("{} could not be made eligible again: {error}", names(nodes)),
        Reason::FenceTooOld { nodes } => format!(
            "the fence on {} is more than {} old, so only an operator may lift it",
            names(nodes),
            text::format_duration(MAX_AUTO_LIFT_AGE)
        ),
        Reason::LiftHarmful { nodes } => {
            format!("the fence on {} was not lifted, because that would stop or restart another job", names(nodes))
        }
        Reason::EvaluationHarmful { node, effect } => {
            format!("{node} cannot be evaluated until {}: {effect}. {}", effect.condition(), effect.advice())
        }

        Reason::PinFailed { job, error } => {
            format!("Nomad did not register the temporary version of {job}, so nothing was moved: {error}")
        }
        Reason::UnexpectedCanary { alloc } => format!("Nomad did not start the replacement of {alloc} as planned"),
        Reason::CanaryNotWorking { alloc, problem } => format!("under the temporary version, {alloc} {problem}"),
        Reason::SiblingLost { alloc } => format!("{alloc} stopped working during the move"),
        Reason::PinDeploymentFailed { job } => format!("the deployment of the temporary version of {job} has failed"),
        Reason::NotPromoted { job, error } => format!("Nomad did not promote the replacements of {job}: {error}"),
        Reason::Undone { why } => format!(
            "{}; the move was undone, and the old allocation was not stopped",
            describe_reason(why).trim_end_matches('.')
        ),
        Reason::OldNotStopped { job } => {
            format!("Nomad has not stopped the old allocations of {job}, although their replacements are promoted")
        }
        Reason::RestoreFailed { job, error } => format!("{job} could not be restored: {error}"),
        Reason::OldKept { alloc } => format!(
            "Nomad has kept the old allocation of {alloc} beside its replacement, because the group has lost another \
             one"
        ),
        Reason::PinKept { job } => format!("{job} still has its pin after several attempts to restore it"),
        Reason::RestoredLater { why } => {
            format!("{}; the pin has been removed since", describe_reason(why).trim_end_matches('.'))
        }
        Reason::RestoreUnhealthy { job } => format!("{job} is restored, but its deployment has not succeeded"),
        Reason::Hidden => "the cause is hidden, because it may concern another namespace".to_owned(),
    }
}

/// A sentence of a run's result.
pub fn describe_remark(remark: &Remark) -> String {
    match remark {
        Remark::ResultUnknown { why } => {
            sentence(&format!("The result could not be checked: {}", describe_reason(why)))
        }
        Remark::HealthUnknown { job, group, error } => {
            sentence(&format!("The health of {job}.{group} could not be read: {error}"))
        }
        Remark::GroupDegraded { job, group, working, count: wanted, cause } => {
            let cause = cause.as_ref().map(|(alloc, problem)| format!(": {alloc} {problem}")).unwrap_or_default();
            format!("At the end, {job}.{group} had {working} of {} working{cause}.", count(*wanted, "allocation"))
        }
        Remark::StillBlocked { allocs } => format!(
            "Blocked services are still missing {}. Another job may have used the freed capacity.",
            count(*allocs, "allocation")
        ),
        Remark::OthersStopped { losses } => capitalised_sentence(&describe_losses(losses)),
        Remark::LaunchSkipped { launch: JobOnNodes { job, nodes } } => {
            format!("The sysbatch job {job} was launched during a fence, and did not run on {}.", names(nodes))
        }
        Remark::Regressed { metric, before, after } => {
            format!("{} rose from {before} to {after}.", metric_name(*metric))
        }
        Remark::More { count: omitted } => {
            format!("The journal had no space for {}.", count(*omitted, "further remark"))
        }
        Remark::Hidden { is_harm: true } => "Something is worse than before, possibly in another namespace.".to_owned(),
        Remark::Hidden { is_harm: false } => {
            "A moved group is not fully working, possibly in another namespace.".to_owned()
        }
        Remark::Text(line) => line.clone(),
    }
}

pub fn describe_new_plan(plan: &NewPlan) -> ReplanSummary {
    let first_moves = plan.first_moves.iter().map(|planned| match planned {
        NewMove::Move { alloc, from, to } => format!("{alloc} from {from} to {to}"),
        NewMove::Text(phrase) => phrase.clone(),
    });
    ReplanSummary { moves: plan.moves, first_moves: first_moves.collect() }
}

fn describe_success(moved: Option<usize>, gaps: usize, only_gap: Option<&JobOnNode>) -> String {
    let results = [
        moved.map(|moved| format!("{} moved", count(moved, "allocation"))),
        only_gap.map(|JobOnNode { job, node }| format!("{job} now runs on {node}")),
        (gaps > 1).then(|| format!("{} are closed", count(gaps, "gap"))),
    ];
    let results = results.into_iter().flatten().join(", and ");
    if results.is_empty() { "the plan was applied".to_owned() } else { results }
}

fn describe_losses(losses: &Sample<JobOnNodes>) -> String {
    let omitted = losses.count.saturating_sub(losses.first.len());
    let others = (omitted > 0).then(|| format!("and {}", count(omitted, "more job")));
    let losses =
        losses.first.iter().map(|JobOnNodes { job, nodes }| format!("{job} on {}", names(nodes))).chain(others);
    format!("in the evaluations that this run caused, Nomad stopped {}", losses.format("; "))
}

fn metric_name(metric: ProblemMetric) -> &'static str {
    match metric {
        ProblemMetric::Gaps => "Gaps in coverage",
        ProblemMetric::Stacked => "Stacked allocations",
        ProblemMetric::OffSpread => "Allocations outside their spread targets",
        ProblemMetric::Drifted => "Drifted allocations",
        ProblemMetric::Imbalanced => "Unbalanced nodes",
    }
}

pub(super) fn names(nodes: &Sample<String>) -> String {
    list(nodes, String::clone)
}

pub(super) fn list<T>(sample: &Sample<T>, describe: impl Fn(&T) -> String) -> String {
    let omitted = sample.count.saturating_sub(sample.first.len());
    text::list_parts(sample.first.iter().map(describe).collect(), omitted, sample.first.len()).concat()
}

fn duration(seconds: u64) -> String {
    text::format_duration(Duration::from_secs(seconds))
}
