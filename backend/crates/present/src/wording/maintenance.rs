//! The sentences for a maintenance's events, and for its reasons to wait or to pause.

use itertools::Itertools;
use plimsoll_engine::maintenance::{Event, Reason};
use plimsoll_shared::domain::Consent;
use plimsoll_shared::text::{self, count, singular_or_plural};

use super::run::{self, list, names};

pub fn describe_event(event: &Event) -> String {
    let are = |amount| singular_or_plural(amount, "is", "are");
    match event {
        Event::Approved { by, nodes } => format!("Approved for {} by {by}.", count(*nodes, "node")),
        Event::Waiting { why } => format!("Waiting: {}.", describe_reason(why)),
        Event::Pausing { why } => format!("Pausing: {}.", describe_reason(why)),
        Event::Paused { by } => format!("Paused by {by}."),
        Event::Resumed { by, accept, allow } => {
            let consent = text::list(accept.iter().map(Consent::to_string).chain(allow.iter().cloned()), usize::MAX);
            format!(
                "Resumed by {by}{}.",
                if consent.is_empty() { consent } else { format!(", with consent for {consent}") }
            )
        }
        Event::Stopping { by } => format!("Stopped by {by}."),
        Event::Skipped { node, by } => format!("Skipped {node}, as {by} asked."),
        Event::TakenOver => "Another process has taken over.".to_owned(),
        Event::MadeIneligible { nodes } => format!("{} {} ineligible.", names(nodes), are(nodes.count)),
        Event::Moved { run, allocs } => format!("Moved {} in the run {run}.", count(*allocs, "allocation")),
        Event::LeftToDrain { allocs } => {
            format!("Leaving {} to Nomad's drain, which stops first.", list(allocs, ToString::to_string))
        }
        Event::Draining { nodes } => format!("Started Nomad's drain on {}.", names(nodes)),
        Event::Forcing { allocs } => format!("Stopping {} by force.", list(allocs, ToString::to_string)),
        Event::Drained { nodes } => format!("{} {} drained.", names(nodes), are(nodes.count)),
        Event::HandedBack { node, by } => format!("The work on {node} is done, says {by}."),
        Event::MadeEligible { node } => format!("{node} is eligible again."),
        Event::Returned { node } => format!("{node} is back in service, with its system jobs."),
        Event::KeptIneligible { node } => format!("{node} stays ineligible, because somebody else wants that too."),
        Event::Rebalanced { run, allocs } => format!("Rebalanced with {} in the run {run}.", count(*allocs, "move")),
    }
}

/// A clause without a full stop.
pub fn describe_reason(reason: &Reason) -> String {
    match reason {
        Reason::NotPlannable { cause } => cause.to_string(),
        Reason::Locked { holder } => format!("{holder} holds the lock"),
        Reason::RequestFailed { error } => error.clone(),
        Reason::NodeGone { node } => format!("{node} has left the cluster"),
        Reason::NodeUnavailable { node, status } => format!("{node} is {}", status.into_str()),
        Reason::NodeOptedOut { node } => format!("{node} is opted out with the meta key plimsoll.move"),
        Reason::OtherDrain { node } => format!("somebody else is draining {node}"),
        Reason::MadeIneligibleByOthers { node } => format!("somebody else has drained {node}, or made it ineligible"),
        Reason::MadeEligibleByOthers { node } => {
            format!("somebody has made {node} eligible, so it may get allocations again")
        }
        Reason::SideEffect { node, effect } => format!("if {node} were drained or made eligible, {effect}"),
        Reason::NeedsConsent { alloc, node, risks } => {
            format!(
                "{alloc} on {node} needs consent: it {}",
                risks.iter().map(|risk| describe_risk(*risk)).join("; it ")
            )
        }
        Reason::Forbidden { alloc, node, problem } => format!("{alloc} on {node} {problem}"),
        Reason::CannotStartFirstYet { alloc } => {
            format!("{alloc} is being deployed or is not healthy; unless that ends within 2 minutes, it stops first")
        }
        Reason::RunNotStarted { error } => format!("the moves cannot start: {}", error.trim_end_matches('.')),
        Reason::RunEnded { why, .. } => format!("its run has ended early, because {}", run::describe_reason(why)),
        Reason::RunDidHarm { run } => format!("the run {run} has made something worse"),
        Reason::TooManyRuns => "the cluster keeps changing, so the moves keep going out of date".to_owned(),
        Reason::BatchRunning { alloc, node } => format!("the batch allocation {alloc} is still running on {node}"),
        Reason::StillRunning { alloc, node } => format!("{alloc} has not stopped on {node} yet"),
        Reason::DrainNotComplete { node } => format!("Nomad has not completed the drain of {node} yet"),
        Reason::GroupNotHealthy { job, group } => {
            format!("{job}.{group} does not have all its healthy allocations yet")
        }
        Reason::CommandFailed { node, error } => format!("the hand-over command for {node} {error}"),
        Reason::NotBack { node } => format!("{node} has not come back"),
        Reason::JustBack { node } => format!("{node} must stay ready for a while, in case it is about to reboot"),
        Reason::SystemJobMissing { job, node } => format!("{job} is not running on {node} yet"),
    }
}

/// What the operator should do about a reason that has paused a maintenance.
pub fn advice(reason: &Reason, is_in_round: bool) -> String {
    match reason {
        Reason::MadeIneligibleByOthers { .. } if !is_in_round => {
            "Ask them. Then return it to service and resume, or skip it.".to_owned()
        }
        Reason::RunEnded { run, .. } | Reason::RunDidHarm { run } => {
            format!("See `plimsoll runs {run}`, fix that, and resume.")
        }
        Reason::MadeIneligibleByOthers { .. } => {
            "Plimsoll will not make it eligible. Ask them, then resume or skip it.".to_owned()
        }
        Reason::MadeEligibleByOthers { .. } => "Ask them, then resume or skip it.".to_owned(),
        Reason::SideEffect { effect, .. } => effect.advice(),
        Reason::NeedsConsent { .. } => "Give that consent, or skip the node.".to_owned(),
        Reason::BatchRunning { .. } => {
            "The deadline has passed. Resume when it has finished, or have it killed.".to_owned()
        }
        Reason::CommandFailed { .. } => "Resume to run it again, or say that the node is done.".to_owned(),
        Reason::NotBack { .. } | Reason::NodeUnavailable { .. } => {
            "Start its client and resume, or skip it.".to_owned()
        }
        Reason::NodeGone { .. } | Reason::NodeOptedOut { .. } => "Skip it, and resume.".to_owned(),
        _ => "Fix that, and resume.".to_owned(),
    }
}

/// Continues a sentence that starts with an allocation's name. A drain takes some risks in more ways than a move does.
pub fn describe_risk(risk: Consent) -> &'static str {
    match risk {
        Consent::Downtime => "would stop with nothing running in its place",
        Consent::LocalMounts => "has data on the node (a host path, a volume or a sticky disk) that may stay behind",
        other => other.risk(None),
    }
}
