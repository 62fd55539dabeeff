//! Puts the events of the history into words, without the names that an audience may not see.

use std::time::Duration;

use plimsoll_engine::history::event::{Detail, Event, FindingTopic, GapEnding, Interruption, ScaledGroup};
use plimsoll_engine::maintenance::Pause;
use plimsoll_engine::run;
use plimsoll_shared::api::{Sentence, TextSpan};
use plimsoll_shared::domain::{MaintenanceKind, Outcome, SchedulingStatus, Status};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text::{self, count};
use plimsoll_shared::time::{Period, Timestamp};

use super::time_span;
use crate::Audience;

pub struct EventWording<'a> {
    pub audience: &'a Audience,
    /// A time on another day than this has its date.
    pub today: Timestamp,
}

impl EventWording<'_> {
    pub fn sentence(&self, event: &Event) -> Sentence {
        let job = Sentence::default().and_all(event.job.as_ref().map(|key| self.job_span(key)));
        let node = Sentence::default().and_all(event.node.as_deref().map(TextSpan::node));
        match &event.detail {
            Detail::GapOpened { causes, .. } | Detail::GapChanged { causes, .. } => {
                let arrival = causes.arrivals.first().map(|arrival| {
                    let took = self.arrival(arrival, causes).and(" at ").and(time_span(arrival.at, self.today));
                    Sentence::from(" ").and_all(took.spans).and(".").spans
                });
                self.gap_reasons(event, causes).and_all(arrival.into_iter().flatten())
            }
            Detail::GapClosed { since, ended_at, ending, .. } => {
                self.gap_ending(event, Period { from: *since, to: *ended_at }, ending)
            }

            Detail::NodeJoined => node.and(" joined the cluster."),
            Detail::NodeIneligible => node.and(" was marked ineligible."),
            Detail::NodeDraining { by: Some(by) } => node.and(format!(" started draining, as {by} asked.")),
            Detail::NodeDraining { by: None } => node.and(" started draining."),
            Detail::NodeDrained { was_cancelled: false } => node.and(" finished draining."),
            Detail::NodeDrained { was_cancelled: true } => node.and(" had its drain cancelled."),
            Detail::NodeDown { status: SchedulingStatus::Disconnected } => node.and(" was disconnected."),
            Detail::NodeDown { .. } => node.and(" went down."),
            Detail::NodeReturned { status } if status.is_schedulable() => node.and(" is ready and eligible again."),
            Detail::NodeReturned { status } => node.and(format!(" is up again, and {}.", status.into_str())),
            Detail::NodeRemoved => node.and(" was removed from the cluster."),

            Detail::JobDeployed { version } => job.and(format!(" v{version} was submitted.")),
            Detail::JobDeploymentFailed { version } => {
                let version = version.map(|version| format!(" v{version}")).unwrap_or_default();
                Sentence::from("The deployment of ").and_all(job.spans).and(format!("{version} failed."))
            }
            Detail::JobScaled { version, groups } => {
                let scaled = groups.iter().map(|ScaledGroup { name, from, to }| format!("{name} from {from} to {to}"));
                job.and(format!(" v{version} scaled {}.", text::list(scaled, 3)))
            }
            Detail::JobStopped { was_purged } => job.and(if *was_purged { " was purged." } else { " was stopped." }),

            Detail::FindingAppeared(topic) => job.and_all(node.spans).and(describe_finding(topic).0),
            Detail::FindingCleared(topic) => job.and_all(node.spans).and(describe_finding(topic).1),

            Detail::RunStarted { by, moves, .. } => {
                format!("A run of {} was started by {by}.", count(*moves, "move")).into()
            }
            Detail::RunPaused { why, .. } => format!("A run paused{}", self.because(why)).into(),
            Detail::RunResumed { .. } => "A run was resumed.".into(),
            Detail::RunEnded { outcome, why, .. } => {
                let ended = match outcome {
                    Outcome::Done => "finished",
                    Outcome::Halted => "halted",
                    Outcome::Stopped => "was stopped",
                    Outcome::Interrupted => "was interrupted",
                };
                format!("A run {ended}{}", self.because(why)).into()
            }

            Detail::MaintenanceStarted { by, kind, nodes, .. } => {
                let name = if *kind == MaintenanceKind::Drain { "drain" } else { "rolling maintenance" };
                format!("A {name} of {} was started by {by}.", count(*nodes, "node")).into()
            }
            Detail::MaintenancePaused { pause: Pause::Requested { by }, .. } => {
                format!("A maintenance was paused by {by}.").into()
            }
            Detail::MaintenancePaused { pause: Pause::Problem(why), .. } if self.audience.sees_all() => {
                text::sentence(&format!("A maintenance paused: {}", super::maintenance::describe_reason(why))).into()
            }
            Detail::MaintenancePaused { .. } => "A maintenance paused.".into(),
            Detail::MaintenanceResumed { .. } => "A maintenance was resumed.".into(),
            Detail::MaintenanceEnded { done, nodes, stopped_by, .. } => {
                let ended = stopped_by.as_ref().map_or("finished".to_owned(), |by| format!("was stopped by {by}"));
                format!("A maintenance {ended}, with {done} of {} done.", count(*nodes, "node")).into()
            }

            Detail::SchedulerChanged { edits, is_paused } => {
                let edits =
                    edits.iter().map(|edit| format!("{} went from {} to {}", edit.setting.label(), edit.from, edit.to));
                let pause =
                    is_paused.map(|is_paused| if is_paused { "it was paused" } else { "it was resumed" }.to_owned());
                format!("The scheduler's settings changed: {}.", text::list(edits.chain(pause), usize::MAX)).into()
            }
            Detail::HistoryInterrupted { since, cause } => {
                let why = match cause {
                    Interruption::NotRunning => "Plimsoll was not running",
                    Interruption::NomadUnreachable => "Nomad could not be read",
                    Interruption::WriteFailed => "the history could not be saved",
                };
                Sentence::from(format!(
                    "Nothing is known of the {} since ",
                    text::format_duration(event.at.since(*since).max(Duration::from_secs(1)))
                ))
                .and(time_span(*since, self.today))
                .and(format!(", because {why}."))
            }
        }
    }

    pub(super) fn job_span(&self, key: &JobKey) -> TextSpan {
        if self.audience.sees(key) { TextSpan::job(key) } else { self.audience.visible_name(key).into() }
    }

    /// The end of a sentence about a run. Its reason may name any job.
    fn because(&self, why: &run::Reason) -> String {
        match self.audience.sees_reason(why) {
            true => text::sentence(&format!(": {}", super::run::describe_reason(why))),
            false => ".".to_owned(),
        }
    }
}

pub fn tone(detail: &Detail) -> Status {
    use FindingTopic::{BelowCount, Blocked, Down, IdleNode, InOneDatacenter, LeftoverPin};
    match detail {
        Detail::GapOpened { .. }
        | Detail::GapChanged { .. }
        | Detail::NodeDown { .. }
        | Detail::JobDeploymentFailed { .. }
        | Detail::FindingAppeared(Down | BelowCount | Blocked | LeftoverPin)
        | Detail::RunEnded { outcome: Outcome::Halted | Outcome::Interrupted, .. } => Status::Bad,
        Detail::FindingAppeared(IdleNode | InOneDatacenter) => Status::Neutral,
        Detail::FindingAppeared(_) | Detail::RunPaused { .. } | Detail::MaintenancePaused { .. } => Status::Warning,
        Detail::GapClosed { ending: GapEnding::Started(_), .. }
        | Detail::FindingCleared(_)
        | Detail::RunEnded { outcome: Outcome::Done, .. } => Status::Good,
        Detail::HistoryInterrupted { .. } => Status::Unknown,
        _ => Status::Neutral,
    }
}

/// What follows the job's or the node's name when the finding appears, and when it clears. A finding also clears when
/// its job is stopped, so the second text claims no more than that it is over.
fn describe_finding(topic: &FindingTopic) -> (String, String) {
    let state = |state: &str| (format!(" is {state}."), format!(" is no longer {state}."));
    let pair = |appeared: &str, cleared: &str| (appeared.to_owned(), cleared.to_owned());
    match topic {
        FindingTopic::Down => pair(" is down: a group has no working allocation.", " is no longer down."),
        FindingTopic::BelowCount => state("below its count"),
        FindingTopic::Blocked => pair(" is blocked: Nomad cannot place it.", " is no longer blocked."),
        FindingTopic::SysbatchFailed => pair(" has failed on some nodes.", " no longer has a failed launch."),
        FindingTopic::NoMatchingNode => state("excluded from every node"),
        FindingTopic::LeftoverPin => pair(" was left pinned by a start-first move.", " is no longer pinned."),
        FindingTopic::CannotPreempt => {
            pair(" has a gap, and cannot preempt other jobs.", " no longer needs preemption.")
        }
        FindingTopic::Stacked => state("stacked on one node"),
        FindingTopic::InOneDatacenter => state("in only one datacenter"),
        FindingTopic::GroupsNotSpread => {
            pair(" has groups that its spread does not separate.", " no longer has groups that should be separated.")
        }
        FindingTopic::Drifted => state("running on a node that fails its constraints"),
        FindingTopic::OffAffinity => state("running away from the nodes that it prefers"),
        FindingTopic::OffSpread => state("missing its spread"),
        FindingTopic::IdleNode => state("ineligible and idle"),
        FindingTopic::Imbalance(pool) => (
            format!("Load is uneven in the node pool “{pool}”."),
            format!("Load is no longer uneven in the node pool “{pool}”."),
        ),
        FindingTopic::NoHeadroom(pool) => (
            format!("The node pool “{pool}” cannot afford to lose a node."),
            format!("The node pool “{pool}” no longer lacks headroom."),
        ),
        FindingTopic::PoolOverride(pool) => (
            format!("The node pool “{pool}” overrides the scheduler's algorithm."),
            format!("The node pool “{pool}” no longer overrides the scheduler's algorithm."),
        ),
        FindingTopic::UnsupportedSettings => pair(
            "A server is too old for one of the scheduler's settings.",
            "Every server supports the scheduler's settings.",
        ),
    }
}
