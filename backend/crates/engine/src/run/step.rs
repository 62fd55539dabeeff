//! The interface between a run and its driver: the actions that a run requests, and the observations it gets back.

use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{GroupKey, HealthByGroup};
use plimsoll_cluster::model::{Cluster, FenceWrite, Pin, PinMarker, RehearsalProblem};
use plimsoll_shared::domain::{Gap, Outcome, Stage};
use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::time::Timestamp;

use super::{CommandRequest, JobAllocs, Phase, PinnedJob, Reason, Run};

/// The delay before a failed or inconclusive read of the complete cluster is repeated.
const CLUSTER_RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// How often a paused run checks whether it has to end. A command wakes it immediately.
const PAUSE_CHECK_INTERVAL: Duration = Duration::from_secs(5);

/// The next thing for the driver to do.
#[derive(Debug)]
pub struct Step {
    /// How long to wait before performing the action.
    pub delay: Duration,
    pub action: Action,
}

#[derive(Debug)]
pub enum Action {
    /// Read the complete cluster state, then the health of [`Run::groups_to_read`].
    ReadCluster,
    /// Read only the health of [`Run::groups_to_read`], given the cluster state that was read last.
    ReadHealth(Box<Cluster>),
    /// Make the nodes of [`Run::fence`] ineligible.
    Fence,
    Stop(JobKey, AllocId),
    /// Read a job and its allocations.
    ReadJob(JobKey),
    /// Ask whether a job has a blocked evaluation.
    ReadBlocked(JobKey),
    /// Make the nodes of [`Run::fence`] eligible again, the source first, if the run's write is still in effect.
    Lift,
    /// Rehearse a pin and its restore with `job plan`, and register the pin if both would go as planned.
    Pin(JobKey, Pin),
    /// Read a job's latest deployment, then its allocations, and then the job.
    ReadPinnedJob(JobKey),
    /// Pause the deployment with this ID, and promote its canaries.
    Promote(JobKey, String),
    /// Register the job without its pin, if it still has one.
    Restore(JobKey, PinMarker),
    /// Ask Nomad to evaluate the node of a gap.
    Evaluate(Gap),
    Wait,
}

/// The result of an [`Action`].
#[derive(Debug)]
pub enum Observation {
    Cluster(Box<ClusterReading>),
    Health(HealthByGroup),
    Fenced {
        /// One entry for each node of the fence.
        writes: Vec<FenceWrite>,
        /// The first error, if any write failed.
        error: Option<String>,
        began: Timestamp,
    },
    /// The Raft index of the stop.
    Stopped(Result<u64, WriteError>),
    Pinned(Result<Result<(), RehearsalProblem>, WriteError>),
    PinnedJob(Box<PinnedJob>),
    Promoted(Result<(), WriteError>),
    /// Whether there was anything to undo.
    Restored(Result<bool, WriteError>),
    Job(JobAllocs),
    Blocked {
        blocked: bool,
    },
    Lifted {
        /// One entry for each node of the fence.
        results: Vec<Result<LiftOutcome, String>>,
        /// When the last write was answered.
        ended: Timestamp,
    },
    Evaluated(Result<(), String>),
    Waited,
    ReadFailed(String),
    /// The action was not performed, because it could not be recorded in the journal first.
    JournalFailed(String),
    /// The action was not performed, because this interrupt arrived first.
    Interrupted(Interrupt),
}

/// The result of [`Action::ReadCluster`].
#[derive(Debug)]
pub struct ClusterReading {
    pub analysis: Analysis,
    pub health: HealthByGroup,
}

/// An event from outside that can reach a run in any phase.
#[derive(Clone, Debug)]
pub enum Interrupt {
    Command(CommandRequest),
    LockLost(String),
}

impl Action {
    /// Whether the journal must be saved before this action. That is true of every change to the cluster except a
    /// lift and a restore. The entry of the fence or the pin covers those, and they must go ahead without the journal.
    pub fn needs_journal(&self) -> bool {
        matches!(self, Self::Fence | Self::Stop(..) | Self::Pin(..) | Self::Promote(..) | Self::Evaluate(_))
    }
}

impl Run {
    /// The next step for the driver, or `None` once the run is over.
    pub fn next(&self) -> Option<Step> {
        let attempts = self.transient.attempts;
        // Poll quickly at first, since most waits are short, and then back off.
        let poll_delay = backoff(attempts, 40, 500);
        let gap = self.next_unverified_gap().map(|record| &record.gap);
        let (action, retry_delay) = match self.phase {
            Phase::Checking if let Some(delay) = self.transient.retry_in => {
                return Some(Step { delay, action: Action::ReadCluster });
            }
            Phase::Checking => (Action::ReadCluster, backoff(attempts, 250, 2_000)),
            Phase::Fencing | Phase::Stopping | Phase::Deciding | Phase::Lifting => self.next_stop_first_action()?,
            Phase::Following if self.is_turn_of_pins() => return self.next_pin_step(poll_delay),
            Phase::Following => {
                let record = self.moves.get(self.next_move_to_poll()?)?;
                (Action::ReadJob(record.planned.key.clone()), poll_delay)
            }
            Phase::Replanning | Phase::Reviewing => (Action::ReadCluster, CLUSTER_RETRY_INTERVAL),
            Phase::Paused => (Action::Wait, PAUSE_CHECK_INTERVAL),
            Phase::Verifying => (Action::ReadJob(gap?.key.clone()), poll_delay),
            Phase::Evaluating if !self.transient.may_write => (Action::ReadCluster, Duration::ZERO),
            Phase::Evaluating => (Action::Evaluate(gap?.clone()), Duration::ZERO),
            Phase::Ended => return None,
        };
        let delay = if attempts == 0 { Duration::ZERO } else { retry_delay };
        Some(Step { delay, action })
    }

    /// The task groups whose health the current phase needs.
    pub fn groups_to_read(&self, cluster: &Cluster) -> Vec<GroupKey> {
        let group_of_move = |index: usize| {
            let alloc = cluster.alloc(&self.moves.get(index)?.planned.alloc)?;
            Some((alloc.key.clone(), alloc.group.clone()))
        };
        let groups_of_move = |index: usize| {
            let record = self.moves.get(index).filter(|record| record.starts_first());
            let deployed = record.and_then(|record| cluster.jobs.get(&record.planned.key));
            let of_job = deployed
                .into_iter()
                .flat_map(|job| job.active_groups().map(|group| (job.key.clone(), group.name.clone())));
            group_of_move(index).into_iter().chain(of_job)
        };
        match self.phase {
            Phase::Checking => {
                // Read twice as many groups as can start: moves that finish in the meantime let more share a fence.
                let waiting =
                    self.moves.iter().positions(|record| record.stage == Stage::Waiting && !record.starts_first());
                let sharing =
                    waiting.filter_map(group_of_move).unique().take(2 * self.options.pace.parallel.saturating_sub(1));
                groups_of_move(self.current).chain(sharing).unique().collect()
            }
            Phase::Following => self.groups_of_next_pin(),
            Phase::Stopping => group_of_move(self.current).into_iter().collect(),
            Phase::Reviewing => self.moved_groups().collect(),
            _ => Vec::new(),
        }
    }

    /// Updates the run with the result of the action that [`Run::next`] returned.
    pub fn observe(&mut self, observation: Observation, now: Timestamp) {
        let polled_move = self.next_move_to_poll();
        let is_turn_of_pins = self.is_turn_of_pins();
        self.record_attendance(now);
        self.transient.retry_in = None;
        if !matches!(observation, Observation::Interrupted(_)) {
            self.transient.attempts += 1;
        }
        if matches!(observation, Observation::Job(_)) {
            self.transient.unreachable_since = None;
        }
        match (self.phase, observation) {
            (Phase::Ended, _) => {}
            (_, Observation::Interrupted(Interrupt::Command(request))) => self.on_command(request, now),
            (_, Observation::Interrupted(Interrupt::LockLost(error))) => {
                self.end(Outcome::Halted, Reason::LockLost { error });
                self.interrupt(now);
            }
            (_, Observation::JournalFailed(error)) => {
                self.end(Outcome::Halted, Reason::JournalFailed { error });
                self.interrupt(now);
            }
            (Phase::Checking, Observation::Cluster(reading)) => self.check_current_move(&reading, now),
            (Phase::Checking, Observation::ReadFailed(error)) => {
                self.on_cluster_unreadable(Reason::RequestFailed { error }, now);
            }
            (Phase::Fencing | Phase::Stopping | Phase::Deciding | Phase::Lifting, observation) => {
                self.observe_stop_first(observation, now);
            }
            (Phase::Following, observation) if is_turn_of_pins => self.observe_pin(observation, now),
            (Phase::Following, Observation::Job(job_allocs)) if let Some(index) = polled_move => {
                self.follow(index, &job_allocs, now);
                self.advance(now);
            }
            (Phase::Replanning, Observation::Cluster(reading)) => self.on_replan(Some(&reading.analysis), now),
            (Phase::Replanning, Observation::ReadFailed(_)) => self.on_replan(None, now),
            (Phase::Paused, Observation::Waited) => self.check_pause_timeout(now),
            (Phase::Verifying, Observation::Job(job_allocs)) => self.verify_gap(&job_allocs, now),
            (Phase::Following | Phase::Verifying, Observation::ReadFailed(error)) => self.on_read_failed(error, now),
            (Phase::Evaluating, Observation::Cluster(reading)) => self.check_before_evaluating(reading.analysis, now),
            (Phase::Evaluating, Observation::ReadFailed(error)) => {
                self.on_evaluated(Err(Reason::RequestFailed { error }), now);
            }
            (Phase::Evaluating, Observation::Evaluated(result)) => {
                self.on_evaluated(result.map_err(|error| Reason::RequestFailed { error }), now);
            }
            (Phase::Reviewing, Observation::Cluster(reading)) => self.on_final_read(Ok(&reading), now),
            (Phase::Reviewing, Observation::ReadFailed(_)) if self.transient.attempts < 2 => {}
            (Phase::Reviewing, Observation::ReadFailed(error)) => {
                self.on_final_read(Err(Reason::RequestFailed { error }), now);
            }
            _ => self.on_unexpected_observation(now),
        }
    }

    pub(super) fn on_unexpected_observation(&mut self, now: Timestamp) {
        self.halt(Reason::UnexpectedResult { phase: self.phase }, now);
    }

    /// The index of the stop-first move in flight to poll next. The moves take turns, but one whose old allocation is
    /// still running delays the next move, so it is polled every second time.
    fn next_move_to_poll(&self) -> Option<usize> {
        let attempts = self.transient.attempts as usize;
        let delaying = self.stopped_in_flight().find(|(_, record)| !record.old_ended && attempts.is_multiple_of(2));
        let turn = (attempts / 2).checked_rem(self.stopped_in_flight().count())?;
        let (index, _) = delaying.or_else(|| self.stopped_in_flight().nth(turn))?;
        Some(index)
    }
}

/// A delay that grows by `step_millis` with each attempt, up to `max_millis`.
pub(super) fn backoff(attempts: u32, step_millis: u64, max_millis: u64) -> Duration {
    Duration::from_millis((u64::from(attempts) * step_millis).min(max_millis))
}

/// Why a write did not succeed.
#[derive(Clone, Debug)]
pub enum WriteError {
    /// The write has certainly not been made.
    Refused(String),
    /// The write may or may not have reached Nomad.
    Unanswered(String),
}

impl WriteError {
    pub(super) fn into_text(self) -> String {
        let (Self::Refused(text) | Self::Unanswered(text)) = self;
        text
    }
}

/// What happened to one node when the fence was lifted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LiftOutcome {
    Eligible,
    /// The node is ineligible, but its events do not show that the run made it so.
    NotOurs,
    /// The node is still fenced: the fence is so old that somebody may now want the node to stay ineligible.
    TooOld,
    /// The node is still fenced: making it eligible would make Nomad stop or restart something.
    Harmful,
    /// An operator has chosen to keep the node ineligible.
    KeptIneligible,
}
