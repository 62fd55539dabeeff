//! The stop-first way of moving an allocation: fence nodes, stop the allocation, and let Nomad replace it.
//!
//! Nomad has no call that moves an allocation. So the run sets a *fence*: it makes the source, and every node that
//! Nomad must not choose, ineligible. It then stops the allocation, waits until Nomad has placed the replacement, and
//! *lifts* the fence by making the nodes eligible again.
//!
//! ```text
//! Fencing ─▶ Stopping ⇄ Deciding ─▶ Lifting
//! ```
//!
//! Moves that share a fence go back from `Deciding` to `Stopping`. The run enters this module through
//! [`Run::choose_fence`] and [`Run::begin_fencing`], and leaves it through [`Run::advance`] after the lift.

mod fence;
mod sharing;
mod stop;

use std::collections::VecDeque;
use std::time::Duration;

use plimsoll_cluster::model::Cluster;
use plimsoll_shared::time::Timestamp;

pub(crate) use self::stop::SCHEDULER_TIMEOUT;
use self::stop::SchedulerDecision;
use super::step::backoff;
use super::{Action, JobAllocs, Observation, Phase, Run};

const LIFT_RETRY_INTERVAL: Duration = Duration::from_millis(1_500);

/// The state of a stop-first move that is not saved in the journal.
#[derive(Clone, Debug, Default)]
pub(super) struct StopFirstState {
    decision: SchedulerDecision,
    /// The indexes of the moves that are still to be made under the current fence.
    shared_moves: VecDeque<usize>,
}

impl Run {
    /// Whether any node may currently be ineligible because of this run.
    pub fn has_active_fence(&self) -> bool {
        matches!(self.phase, Phase::Fencing | Phase::Stopping | Phase::Deciding | Phase::Lifting)
    }

    /// The next action in a stop-first phase, and the delay before it if it is not the phase's first.
    pub(super) fn next_stop_first_action(&self) -> Option<(Action, Duration)> {
        let planned = self.current().map(|record| &record.planned);
        Some(match self.phase {
            Phase::Fencing => (Action::Fence, Duration::ZERO),
            Phase::Stopping if !self.transient.may_write => {
                (Action::ReadHealth(self.cluster_before_fence().into()), Duration::ZERO)
            }
            Phase::Stopping => (Action::Stop(planned?.key.clone(), planned?.alloc.clone()), Duration::ZERO),
            // Each lift adds to a job's evaluations, so the list is long. Read it only when necessary.
            Phase::Deciding if self.transient.stop_first.decision == SchedulerDecision::Unplaced => {
                (Action::ReadBlocked(planned?.key.clone()), Duration::ZERO)
            }
            Phase::Deciding => (Action::ReadJob(planned?.key.clone()), backoff(self.transient.attempts, 5, 100)),
            Phase::Lifting => (Action::Lift, LIFT_RETRY_INTERVAL),
            _ => return None,
        })
    }

    /// Handles the result of an action in a stop-first phase.
    pub(super) fn observe_stop_first(&mut self, observation: Observation, now: Timestamp) {
        match (self.phase, observation) {
            (Phase::Fencing, Observation::Fenced { writes, error, began }) => self.on_fenced(writes, error, began, now),
            (Phase::Stopping, Observation::Health(health)) => self.check_health_before_stop(&health, now),
            (Phase::Stopping, Observation::Stopped(reply)) => self.on_stopped(reply, now),
            (Phase::Deciding, Observation::Job(job_allocs)) => self.check_scheduler_decision(&job_allocs, now),
            (Phase::Deciding, Observation::Blocked { blocked }) => {
                self.transient.stop_first.decision =
                    if blocked { SchedulerDecision::Blocked } else { SchedulerDecision::Pending };
            }
            (Phase::Deciding, Observation::ReadFailed(_)) => self.check_scheduler_decision(&JobAllocs::default(), now),
            (Phase::Lifting, Observation::Lifted { results, ended }) => self.on_lifted(results, ended, now),
            _ => self.on_unexpected_observation(now),
        }
    }

    /// Reacts, in a stop-first phase, to a pause or an ending that was caused from outside.
    pub(super) fn interrupt_stop_first(&mut self, now: Timestamp) {
        match self.phase {
            // No write has been sent yet. Forget the fence, or a later change by an operator could look like ours.
            Phase::Fencing => {
                self.fence.clear();
                self.advance(now);
            }
            // The allocation is stopped. Lifting before Nomad has placed the replacement would let it go anywhere.
            Phase::Deciding => {}
            _ => self.begin_lifting(now),
        }
    }

    /// The cluster state that the current fence was chosen from.
    fn cluster_before_fence(&self) -> Cluster {
        self.transient.other_jobs.baseline().map(|analysis| analysis.cluster().clone()).unwrap_or_default()
    }
}
