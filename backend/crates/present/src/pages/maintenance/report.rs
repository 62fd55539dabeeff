//! The report of a maintenance that has begun: its headline, and the state of each node.

use itertools::Itertools;
use plimsoll_cluster::model::Cluster;
use plimsoll_engine::maintenance::{Maintenance, Pause, Reason, RoundNode, RoundStage};
use plimsoll_shared::api::{Headline, MaintenanceNode, MaintenanceReport, MaintenanceState};
use plimsoll_shared::domain::{LogLine, MaintenanceStage, NamedNode, Status};
use plimsoll_shared::text::{self, count, singular_or_plural};
use plimsoll_shared::time::Timestamp;

use super::choices::choices;
use crate::Presenter;
use crate::wording::maintenance::{advice, describe_event, describe_reason};

const HIDDEN_REASON: &str = "The reason is hidden, because it may name a job that your token cannot read.";

impl Presenter<'_> {
    /// Every viewer who can read nodes sees the progress. The log and the reasons are as private as a run's.
    pub(crate) fn report_of(&self, maintenance: &Maintenance) -> MaintenanceReport {
        let report = maintenance_report(maintenance, Some(self.cluster()), self.state.now);
        if self.audience.sees_all() && self.audience.reads.runs {
            return report;
        }
        let has_reason = matches!(maintenance.pause, Some(Pause::Problem(_)))
            || maintenance.waiting.is_some()
            || maintenance.ending.as_ref().is_some_and(|ending| ending.rebalance_problem.is_some());
        let answer =
            if has_reason { Headline { detail: HIDDEN_REASON.to_owned(), ..report.answer } } else { report.answer };
        MaintenanceReport { answer, run: None, choices: Vec::new(), log: Vec::new(), ..report }
    }
}

/// Without a cluster, a node counts as ineligible if the maintenance has left it so.
pub fn maintenance_report(maintenance: &Maintenance, cluster: Option<&Cluster>, now: Timestamp) -> MaintenanceReport {
    let state = match (maintenance.is_over(), &maintenance.stopped_by) {
        (true, Some(_)) => MaintenanceState::Stopped,
        (true, None) => MaintenanceState::Done,
        (false, _) if maintenance.pause.is_some() || !maintenance.is_driven(now) => MaintenanceState::Paused,
        (false, _) => MaintenanceState::Running,
    };
    let nodes = (0..maintenance.request.nodes.len()).map(|index| node_row(maintenance, index, cluster)).collect_vec();
    let problem_run = match &maintenance.pause {
        Some(Pause::Problem(Reason::RunEnded { run, .. } | Reason::RunDidHarm { run })) => Some(run.clone()),
        _ => None,
    };
    MaintenanceReport {
        id: maintenance.id.clone(),
        kind: maintenance.options().kind,
        state,
        answer: match state {
            MaintenanceState::Running => running_headline(maintenance, &nodes),
            MaintenanceState::Paused => paused_headline(maintenance),
            MaintenanceState::Done | MaintenanceState::Stopped => final_headline(maintenance, &nodes),
        },
        owner: maintenance.owner.clone(),
        reason: maintenance.options().reason.clone(),
        method: maintenance.options().method,
        has_command: maintenance.driver.as_ref().is_some_and(|driver| driver.has_command),
        started_at: maintenance.started_at,
        ended_at: maintenance.ending.as_ref().map(|ending| ending.at),
        nodes,
        run: maintenance.run.clone().or(problem_run).or_else(|| maintenance.ending.as_ref()?.rebalance.clone()),
        choices: choices(maintenance, state),
        log: maintenance.log.iter().map(|entry| LogLine { at: entry.at, text: describe_event(&entry.event) }).collect(),
    }
}

fn node_row(maintenance: &Maintenance, index: usize, cluster: Option<&Cluster>) -> MaintenanceNode {
    let named @ NamedNode { id, name } = &maintenance.request.nodes[index];
    let stage = maintenance.stage_of(index);
    let entry = maintenance.round_nodes().find(|entry| entry.index == index);
    let was_left_ineligible = match stage {
        MaintenanceStage::Done => !maintenance.is_rolling() || maintenance.kept_ineligible.contains(&index),
        MaintenanceStage::InProgress => maintenance.is_over() && entry.is_some_and(|entry| !entry.is_eligible_again),
        MaintenanceStage::Skipped => cluster.is_some(),
        MaintenanceStage::Waiting => false,
    };
    let is_ineligible = cluster.is_none_or(|cluster| cluster.nodes.get(id).is_some_and(|node| !node.eligible));
    let left_ineligible = was_left_ineligible && is_ineligible;
    let activity = match (stage, entry) {
        (MaintenanceStage::InProgress, Some(entry)) if !maintenance.is_over() => activity(maintenance, entry),
        (MaintenanceStage::InProgress, _) => "not finished",
        (MaintenanceStage::Waiting, _) if maintenance.is_over() => "not begun",
        (MaintenanceStage::Done, _) if !maintenance.is_rolling() => "drained",
        _ => stage.label(),
    };
    MaintenanceNode {
        id: id.clone(),
        name: name.clone(),
        stage,
        activity: format!("{activity}{}", if left_ineligible { ", ineligible" } else { "" }),
        handed_over: maintenance.handed_over().any(|other| other == named),
        left_ineligible,
    }
}

fn activity(maintenance: &Maintenance, entry: &RoundNode) -> &'static str {
    match maintenance.round.as_ref().map(|round| round.stage) {
        None | Some(RoundStage::Starting | RoundStage::Moving) => "moving its allocations",
        Some(RoundStage::Draining) => "draining",
        Some(RoundStage::Settling) => "checking the replacements",
        Some(RoundStage::HandedOver) if entry.is_eligible_again => "starting its jobs",
        Some(RoundStage::HandedOver) if entry.handed_back_at.is_some() => "returning",
        Some(RoundStage::HandedOver) => "handed over",
    }
}

fn names<'a>(nodes: impl Iterator<Item = &'a MaintenanceNode>) -> (String, &'static str) {
    let names = nodes.map(|node| &node.name).collect_vec();
    (text::list(&names, 3), singular_or_plural(names.len(), "is", "are"))
}

fn progress(maintenance: &Maintenance) -> String {
    format!("{} of {}", maintenance.done.len(), count(maintenance.request.nodes.len(), "node"))
}

fn running_headline(maintenance: &Maintenance, nodes: &[MaintenanceNode]) -> Headline {
    let (current, is) = names(nodes.iter().filter(|node| node.stage == MaintenanceStage::InProgress));
    let (handed_over, is_handed_over) = names(nodes.iter().filter(|node| node.handed_over));
    let has_command = maintenance.driver.as_ref().is_some_and(|driver| driver.has_command);
    let waiting = maintenance.waiting.as_ref().map(|waiting| format!("Waiting: {}.", describe_reason(&waiting.why)));
    let is_closing = nodes.iter().all(|node| node.stage > MaintenanceStage::Waiting);
    let (status, headline, activity) = if maintenance.stopped_by.is_some() {
        (Status::Busy, format!("The {} is stopping", maintenance.options().kind.noun()), "")
    } else if !handed_over.is_empty() && !has_command {
        (
            Status::Neutral,
            format!("{handed_over} {is_handed_over} drained, and ready for your work"),
            "Say when it is done.",
        )
    } else if !handed_over.is_empty() {
        (Status::Busy, format!("{current} {is} in maintenance"), "The hand-over command is running.")
    } else if !current.is_empty() && maintenance.is_rolling() {
        (Status::Busy, format!("{current} {is} in maintenance"), "")
    } else if !current.is_empty() {
        (Status::Busy, format!("Draining {current}"), "")
    } else if is_closing {
        (Status::Busy, "Closing the maintenance with a rebalance".to_owned(), "")
    } else {
        (Status::Busy, "Checking which node is next".to_owned(), "")
    };
    let done = maintenance.is_rolling().then(|| format!("Done: {}.", progress(maintenance)));
    let detail = [waiting.or((!activity.is_empty()).then(|| activity.to_owned())), done];
    Headline::new(status, headline, detail.into_iter().flatten().join(" "))
}

fn paused_headline(maintenance: &Maintenance) -> Headline {
    let headline = match maintenance.is_rolling() {
        true => format!("The maintenance is paused after {}", progress(maintenance)),
        false => "The drain is paused".to_owned(),
    };
    let (status, detail) = match &maintenance.pause {
        Some(Pause::Problem(why)) => {
            (Status::Bad, format!("Cause: {}. {}", describe_reason(why), advice(why, maintenance.round.is_some())))
        }
        Some(Pause::Requested { by }) => (Status::Neutral, format!("It was paused by {by}.")),
        None => (Status::Warning, "The process that was running it has gone. Resume it to go on.".to_owned()),
    };
    Headline::new(status, headline, detail)
}

fn final_headline(maintenance: &Maintenance, nodes: &[MaintenanceNode]) -> Headline {
    let (ineligible, is) = names(nodes.iter().filter(|node| node.left_ineligible));
    let (skipped, _) = names(nodes.iter().filter(|node| node.stage == MaintenanceStage::Skipped));
    let rebalance_problem = maintenance.ending.as_ref().and_then(|ending| ending.rebalance_problem.as_ref());
    let remarks = [
        (!skipped.is_empty()).then(|| format!("Skipped: {skipped}.")),
        (!ineligible.is_empty()).then(|| format!("{ineligible} {is} ineligible, until returned to service.")),
        rebalance_problem.map(|why| format!("The rebalance is not complete: {}.", describe_reason(why))),
    ];
    let remarks = remarks.into_iter().flatten().join(" ");
    let noun = maintenance.options().kind.noun();
    match &maintenance.stopped_by {
        Some(by) => {
            let headline = format!("The {noun} was stopped after {}", progress(maintenance));
            Headline::new(Status::Warning, headline, format!("It was stopped by {by}. {remarks}").trim_end())
        }
        None if !maintenance.is_rolling() && skipped.is_empty() => {
            let (drained, _) = names(nodes.iter());
            Headline::new(Status::Good, format!("Drained {drained}"), remarks)
        }
        None if remarks.is_empty() => {
            let headline = format!("The maintenance of {} is done", count(nodes.len(), "node"));
            Headline::new(Status::Good, headline, "Each has returned to service.")
        }
        None => {
            Headline::new(Status::Warning, format!("The {noun} has ended after {}", progress(maintenance)), remarks)
        }
    }
}
