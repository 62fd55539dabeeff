//! The interface between a run and its driver: the actions that a run requests, and the observations it gets back.

use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::health::{GroupKey, HealthByGroup};
use plimsoll_cluster::model::{Alloc, Cluster, FenceWrite, Job};
use plimsoll_shared::domain::{Gap, Outcome, Stage};
use plimsoll_shared::ids::{AllocId, JobKey};
use plimsoll_shared::time::Timestamp;

use super::moving::SchedulerDecision;
use super::{CommandRequest, Phase, Run};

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
        marks: Vec<FenceWrite>,
        /// The first error, if any write failed.
        error: Option<String>,
        began: Timestamp,
    },
    Stopped(StopReply),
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

#[derive(Debug)]
pub enum StopReply {
    Accepted(u64),
    Refused(String),
    /// The request may or may not have reached Nomad.
    Unanswered(String),
}

/// A job and its allocations.
#[derive(Debug, Default)]
pub struct JobAllocs {
    pub allocs: Vec<Alloc>,
    /// The job, read no earlier than its allocations. `None` if it has been purged.
    pub job: Option<Arc<Job>>,
}

impl JobAllocs {
    pub fn of(cluster: &Cluster, job: &JobKey) -> Self {
        let allocs = cluster.allocs_of(job).map(|alloc| Alloc::clone(alloc)).collect();
        Self { allocs, job: cluster.jobs.get(job).cloned() }
    }

    pub fn alloc(&self, id: &AllocId) -> Option<&Alloc> {
        self.allocs.iter().find(|alloc| alloc.id == *id)
    }
}

impl Action {
    /// Whether the journal must be saved before this action. That is true of every change to the cluster except a
    /// lift: the fence's journal entry covers the lift, and it must go ahead even if the journal cannot be written.
    pub fn needs_journal(&self) -> bool {
        matches!(self, Self::Fence | Self::Stop(..) | Self::Evaluate(_))
    }
}

impl Run {
    /// The next step for the driver, or `None` once the run is over.
    pub fn next(&self) -> Option<Step> {
        let planned = self.current().map(|record| &record.planned);
        let gap = self.next_unverified_gap().map(|record| &record.gap);
        let rounds = u64::from(self.transient.attempts);
        // Poll quickly at first, since most waits are short, and then back off.
        let polling = (rounds * 40).min(500);
        let (action, retry_millis) = match self.phase {
            Phase::Checking if let Some(delay) = self.transient.retry_in => {
                return Some(Step { delay, action: Action::ReadCluster });
            }
            Phase::Checking => (Action::ReadCluster, (rounds * 250).min(2_000)),
            Phase::Replanning | Phase::Reviewing => (Action::ReadCluster, 2_000),
            Phase::Fencing => (Action::Fence, 0),
            Phase::Stopping if !self.transient.may_write => {
                let cluster = self.transient.other_jobs.baseline().map(|analysis| analysis.cluster().clone());
                (Action::ReadHealth(cluster.unwrap_or_default().into()), 0)
            }
            Phase::Stopping => (Action::Stop(planned?.key.clone(), planned?.alloc.clone()), 0),
            // Each lift adds to a job's evaluations, so the list is long. Read it only when necessary.
            Phase::Deciding if self.transient.decision == SchedulerDecision::Unplaced => {
                (Action::ReadBlocked(planned?.key.clone()), 0)
            }
            Phase::Deciding => (Action::ReadJob(planned?.key.clone()), (rounds * 5).min(100)),
            Phase::Lifting => (Action::Lift, 1_500),
            Phase::Following => {
                (Action::ReadJob(self.moves.get(self.next_move_to_poll()?)?.planned.key.clone()), polling)
            }
            Phase::Paused => (Action::Wait, 5_000),
            Phase::Verifying => (Action::ReadJob(gap?.key.clone()), polling),
            Phase::Evaluating if !self.transient.may_write => (Action::ReadCluster, 0),
            Phase::Evaluating => (Action::Evaluate(gap?.clone()), 0),
            Phase::Ended => return None,
        };
        Some(Step { delay: Duration::from_millis(if rounds == 0 { 0 } else { retry_millis }), action })
    }

    /// The task groups whose health the current phase needs.
    pub fn groups_to_read(&self, cluster: &Cluster) -> Vec<GroupKey> {
        let of_move = |place: usize| {
            let alloc = cluster.alloc(&self.moves.get(place)?.planned.alloc)?;
            Some((alloc.key.clone(), alloc.group.clone()))
        };
        match self.phase {
            Phase::Checking => {
                // Read twice as many groups as can start: moves that finish in the meantime let more begin.
                let next = self.moves.iter().positions(|record| record.stage == Stage::Waiting);
                let sharing = next.filter_map(of_move).unique().take(2 * self.options.pace.parallel.saturating_sub(1));
                of_move(self.current).into_iter().chain(sharing).unique().collect()
            }
            Phase::Stopping => of_move(self.current).into_iter().collect(),
            Phase::Reviewing => self.moved_groups().collect(),
            _ => Vec::new(),
        }
    }

    /// Updates the run with the result of the action that [`Run::next`] returned.
    pub fn observe(&mut self, observation: Observation, now: Timestamp) {
        let watched = self.next_move_to_poll();
        self.transient.retry_in = None;
        if !matches!(observation, Observation::Interrupted(_)) {
            self.transient.attempts += 1;
        }
        if matches!(observation, Observation::Job(_)) {
            self.transient.unreachable_since = None;
        }
        match (self.phase, observation) {
            (Phase::Ended, _) => {}
            (_, Observation::Interrupted(Interrupt::Command(directive))) => self.on_command(directive, now),
            (_, Observation::Interrupted(Interrupt::LockLost(cause))) => {
                self.end(Outcome::Halted, format!("its lock could not be renewed: {cause}"));
                self.interrupt(now);
            }
            (_, Observation::JournalFailed(cause)) => {
                self.end(Outcome::Halted, format!("the journal could not be written: {cause}"));
                self.interrupt(now);
            }
            (Phase::Checking, Observation::Cluster(picture)) => self.check_current_move(&picture, now),
            (Phase::Checking, Observation::ReadFailed(cause)) => self.on_cluster_unreadable(cause, now),
            (Phase::Fencing, Observation::Fenced { marks, error, began }) => self.on_fenced(marks, error, began, now),
            (Phase::Stopping, Observation::Health(health)) => self.check_health_before_stop(&health, now),
            (Phase::Stopping, Observation::Stopped(reply)) => self.on_stopped(reply, now),
            (Phase::Deciding, Observation::Job(seen)) => self.check_scheduler_decision(&seen, now),
            (Phase::Deciding, Observation::Blocked { blocked }) => {
                self.transient.decision = if blocked { SchedulerDecision::Blocked } else { SchedulerDecision::Pending };
            }
            (Phase::Deciding, Observation::ReadFailed(_)) => self.check_scheduler_decision(&JobAllocs::default(), now),
            (Phase::Lifting, Observation::Lifted { results, ended }) => self.on_lifted(results, ended, now),
            (Phase::Following, Observation::Job(seen)) if let Some(place) = watched => {
                self.follow(place, &seen, now);
                self.advance(now);
            }
            (Phase::Replanning, Observation::Cluster(picture)) => self.on_replan(Some(&picture.analysis), now),
            (Phase::Replanning, Observation::ReadFailed(_)) => self.on_replan(None, now),
            (Phase::Paused, Observation::Waited) => self.check_pause_timeout(now),
            (Phase::Verifying, Observation::Job(seen)) => self.verify_gap(&seen, now),
            (Phase::Following | Phase::Verifying, Observation::ReadFailed(cause)) => self.on_read_failed(&cause, now),
            (Phase::Evaluating, Observation::Cluster(picture)) => self.check_before_evaluating(picture.analysis, now),
            (Phase::Evaluating, Observation::ReadFailed(cause)) => self.on_evaluated(Err(cause), now),
            (Phase::Evaluating, Observation::Evaluated(result)) => self.on_evaluated(result, now),
            (Phase::Reviewing, Observation::Cluster(picture)) => self.on_final_read(Ok(&picture), now),
            (Phase::Reviewing, Observation::ReadFailed(_)) if self.transient.attempts < 2 => {}
            (Phase::Reviewing, Observation::ReadFailed(cause)) => self.on_final_read(Err(cause), now),
            (phase, _) => {
                self.halt(format!("an internal error occurred (unexpected result in the phase {phase:?})"), now)
            }
        }
    }

    /// The index of the move in flight to poll next. The moves take turns, but one whose old allocation is still
    /// running delays the next move, so it is polled every second time.
    fn next_move_to_poll(&self) -> Option<usize> {
        let rounds = self.transient.attempts as usize;
        let in_the_way = self.in_flight().find(|(_, record)| !record.old_ended && rounds.is_multiple_of(2));
        let (place, _) =
            in_the_way.or_else(|| self.in_flight().nth((rounds / 2).checked_rem(self.in_flight().count())?))?;
        Some(place)
    }
}
