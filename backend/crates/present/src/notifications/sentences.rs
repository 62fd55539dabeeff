//! The sentences of a notification. Where a page has one for the same thing, it is that one.

use itertools::Itertools;
use plimsoll_cluster::model::NodeStatus;
use plimsoll_engine::history::event::{Detail, Event, FindingTopic};
use plimsoll_engine::maintenance::Maintenance;
use plimsoll_engine::notifications::{Change, Problem};
use plimsoll_engine::run::{Ending, Run};
use plimsoll_shared::domain::{Outcome, SyncStatus};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, singular_or_plural};

use super::item::{Item, Subject, Wording};
use super::{MAX_NAMES, NotificationKind as Kind};
use crate::describe_history_event;

impl Wording<'_> {
    pub fn sentence(&self, item: &Item) -> String {
        match item.subject {
            Subject::Problem(change) if item.kind.is_end_of_problem() => self.describe_end(change),
            Subject::Problem(change) => self.describe_beginning(change),
            Subject::Run(run) => {
                let jobs = run.moves.iter().map(|record| &record.planned.key).filter(|job| self.audience.sees(job));
                let jobs = text::list(jobs.unique(), MAX_NAMES);
                let to_move = if jobs.is_empty() { jobs } else { format!(", to move {jobs}") };
                format!("{} The run {} was started by {}{to_move}.", self.describe_run(run), run.id, run.owner)
            }
            Subject::Maintenance(maintenance) => {
                let headline = self.headline(item.subject).map(|headline| headline.to_string());
                let nodes = text::list(maintenance.request.nodes.iter().map(|node| &node.name), MAX_NAMES);
                let started = format!("It was started by {}, for {nodes}.", maintenance.owner);
                [headline, self.describe_nodes_down(maintenance), Some(started)].into_iter().flatten().join(" ")
            }
        }
    }

    /// One line about items of the same kind and the same job, which differ only in their node.
    pub fn line(&self, items: &[Item]) -> Option<String> {
        let (first, others) = items.split_first()?;
        let nodes = |items: &[Item]| text::list(items.iter().filter_map(Item::node), MAX_NAMES);
        Some(match first.kind {
            _ if others.is_empty() => self.sentence(first),
            Kind::GapOpened => {
                format!("{} {} is also missing from {}.", self.sentence(first), first.job()?, nodes(others))
            }
            Kind::GapClosed => {
                let gaps = singular_or_plural(others.len(), "gap", "gaps");
                format!("{} That is also the end of its {gaps} on {}.", self.sentence(first), nodes(others))
            }
            kind => describe_nodes(kind, &items.iter().filter_map(Item::node).collect_vec())
                .unwrap_or_else(|| self.sentence(first)),
        })
    }

    /// No other message says so, because a node that is ineligible is meant to go down.
    fn describe_nodes_down(&self, maintenance: &Maintenance) -> Option<String> {
        let cluster = self.presenter.as_ref()?.cluster();
        let nodes = maintenance.request.nodes.iter().filter_map(|node| cluster.nodes.get(&node.id));
        let down = nodes.filter(|node| node.status == NodeStatus::Down).map(|node| &node.name).collect_vec();
        let is = singular_or_plural(down.len(), "is", "are");
        (!down.is_empty()).then(|| format!("{} {is} down.", text::list(down, MAX_NAMES)))
    }

    /// The page's headline does not say that it is about a run when it begins with "Paused" or "Done". The history
    /// does.
    fn describe_run(&self, run: &Run) -> String {
        let answer = self.run_headline(run);
        let id = run.id.clone();
        let detail = match (run.ending.clone().filter(|_| run.is_over()), &run.pause) {
            (Some(Ending { outcome: outcome @ Outcome::Done, why }), _) => Detail::RunEnded { id, outcome, why },
            (None, Some(pause)) => Detail::RunPaused { id, why: pause.why.clone() },
            _ => return answer.to_string(),
        };
        format!("{} {}", self.describe_event(None, detail), answer.detail)
    }

    fn describe_event(&self, job: Option<&JobKey>, detail: Detail) -> String {
        let event = Event { at: self.state.now, is_exact: true, job: job.cloned(), node: None, detail };
        describe_history_event(&event, self.audience)
    }

    fn describe_beginning(&self, change: &Change) -> String {
        let presenter = self.presenter.as_ref();
        let sentence = match &change.problem {
            Problem::NomadUnreachable => match &self.state.sync_status {
                SyncStatus::Unreachable { cause, .. } => Some(format!(
                    "Plimsoll cannot read from Nomad, so it notices no other problem. {}",
                    text::capitalised_sentence(cause)
                )),
                _ => None,
            },
            Problem::SchedulerPaused => presenter.map(|presenter| {
                let finding = presenter.scheduler_paused_finding();
                format!("{}. {}", finding.title, finding.consequence)
            }),
            Problem::NodeDown(name) => describe_nodes(Kind::NodeDown, &[name]),
            Problem::LeftoverFence(name) => describe_nodes(Kind::FenceLeft, &[name]),
            Problem::LeftoverPin(job) => presenter.map(|presenter| {
                let finding = presenter.leftover_pins_finding(&[job]);
                format!("{} {} Run plimsoll recover.", finding.message, finding.consequence)
            }),
            Problem::ServiceDown(job) => presenter.and_then(|presenter| presenter.describe_outage(job, true)),
            Problem::BelowCount(job) => presenter.and_then(|presenter| presenter.describe_outage(job, false)),
            Problem::Gap(..) => change.gap_event.as_ref().map(|event| describe_history_event(event, self.audience)),
        };
        sentence.unwrap_or_else(|| "There is a new problem.".to_owned())
    }

    fn describe_end(&self, change: &Change) -> String {
        let of_job = |job, detail| self.describe_event(Some(job), detail);
        let sentence = match &change.problem {
            Problem::NomadUnreachable => {
                let length = text::format_duration(change.at.since(change.since));
                Some(format!("Plimsoll can read from Nomad again, after {length}."))
            }
            Problem::SchedulerPaused => Some("The scheduler is no longer paused.".to_owned()),
            Problem::NodeDown(name) => describe_nodes(Kind::NodeReturned, &[name]),
            Problem::LeftoverFence(name) => describe_nodes(Kind::FenceLifted, &[name]),
            Problem::ServiceDown(job) | Problem::BelowCount(job) if self.is_stopped(job) => {
                Some(format!("{job} was stopped or scaled to zero, so it is no longer expected to run."))
            }
            Problem::LeftoverPin(job) => Some(of_job(job, Detail::FindingCleared(FindingTopic::LeftoverPin))),
            Problem::ServiceDown(job) => Some(of_job(job, Detail::FindingCleared(FindingTopic::Down))),
            Problem::BelowCount(job) => Some(of_job(job, Detail::FindingCleared(FindingTopic::BelowCount))),
            Problem::Gap(..) => change.gap_event.as_ref().map(|event| describe_history_event(event, self.audience)),
        };
        sentence.unwrap_or_else(|| "A problem is over.".to_owned())
    }
}

fn describe_nodes(kind: Kind, names: &[&str]) -> Option<String> {
    let nodes = text::list(names, MAX_NAMES);
    let is = singular_or_plural(names.len(), "is", "are");
    Some(match kind {
        Kind::NodeDown => format!("{nodes} went down."),
        Kind::NodeReturned => format!("{nodes} {is} up again."),
        Kind::FenceLeft => format!("{nodes} {is} still fenced (made ineligible) by a run. Run plimsoll recover."),
        Kind::FenceLifted => format!("{nodes} {is} no longer fenced."),
        _ => return None,
    })
}
