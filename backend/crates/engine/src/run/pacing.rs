//! Chooses a run's next move or phase, from its options, operators' commands and pauses.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{Outcome, Pace, RunCommand, Stage};
use plimsoll_shared::ids::{AllocName, JobKey};

use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Event, MoveRecord, Phase, Reason, Run};
use crate::plan::{MAX_LOOKAHEAD, PlanOptions, propose};

/// A run that stays paused for this long ends, because it holds the lock.
pub const PAUSE_TIMEOUT: Duration = Duration::from_secs(3_600);
/// No move begins with a token that expires sooner than this.
pub(crate) const MIN_TOKEN_LIFETIME: Duration = Duration::from_secs(60);
/// How many moves of a new plan are listed in a [`NewPlan`].
const MAX_SUMMARY_MOVES: usize = 5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub pace: Pace,
    /// No operator is watching, so a problem ends the run instead of pausing it.
    pub unattended: bool,
    /// No move begins after this time.
    pub until: Option<Timestamp>,
    pub token_expires: Option<Timestamp>,
}

/// An operator's command to a run. This type is part of the stored format of commands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandRequest {
    #[serde(rename = "order")]
    pub command: RunCommand,
    /// Who or what asked for the command, as a clause.
    pub why: String,
    /// The [`Pause::number`] that the sender saw. A resume or step is ignored if the run has paused again since.
    #[serde(default, rename = "answers")]
    pub pause_number: Option<u64>,
}

impl CommandRequest {
    pub fn stop(why: impl ToString) -> Self {
        Self { command: RunCommand::Stop, why: why.to_string(), pause_number: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    /// Identifies the pause. It is the run's revision when the pause began.
    pub number: u64,
    pub cause: PauseReason,
    pub why: Reason,
    pub proposal: Option<NewPlan>,
}

/// What a new plan would do instead of the paused one. This type is part of the stored journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NewPlan {
    pub moves: usize,
    #[serde(rename = "opening")]
    pub first_moves: Vec<NewMove>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum NewMove {
    Move {
        alloc: AllocName,
        from: String,
        to: String,
    },
    /// Journals of format 2 stored a phrase.
    Text(String),
}

/// Why a run is paused, from the least to the most serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseReason {
    Step,
    #[serde(rename = "asked")]
    Requested,
    #[serde(rename = "trouble")]
    Problem,
}

impl Run {
    /// Whether a command would have any effect now.
    pub fn accepts(&self, command: RunCommand) -> bool {
        self.ending.is_none()
            && match command {
                RunCommand::Pause => self.pause.is_none(),
                RunCommand::Resume | RunCommand::Step => self.is_paused(),
                RunCommand::Stop => true,
            }
    }

    pub(super) fn on_command(&mut self, CommandRequest { command, why, pause_number }: CommandRequest, now: Timestamp) {
        let is_outdated = command.resumes_run() && pause_number != self.pause.as_ref().map(|pause| pause.number);
        if is_outdated || !self.accepts(command) {
            return;
        }
        let why = Reason::Requested { clause: why };
        match command {
            RunCommand::Pause => self.pause_for(PauseReason::Requested, why, now),
            RunCommand::Stop => {
                self.record_event(now, Event::Stopping { why: why.clone() });
                self.end(Outcome::Stopped, why);
            }
            RunCommand::Resume | RunCommand::Step => {
                let event = if command == RunCommand::Step { Event::Stepping { why } } else { Event::Resuming { why } };
                self.record_event(now, event);
                self.pause = None;
                self.transient.steps_left = (command == RunCommand::Step).then_some(1);
                self.transient.consecutive_misses = 0;
            }
        }
        self.interrupt(now);
    }

    /// Reacts to a pause or an ending that was caused from outside the current phase.
    pub(super) fn interrupt(&mut self, now: Timestamp) {
        if self.has_active_fence() { self.interrupt_stop_first(now) } else { self.leave_phase(now) }
    }

    /// Abandons the current phase, lifting the fence first if one may be set.
    pub(super) fn leave_phase(&mut self, now: Timestamp) {
        if self.has_active_fence() {
            self.begin_lifting(now);
        } else if !matches!(self.phase, Phase::Reviewing | Phase::Ended) {
            self.advance(now);
        }
    }

    pub(super) fn pause_for(&mut self, cause: PauseReason, why: Reason, now: Timestamp) {
        let halts = cause == PauseReason::Problem && (self.options.unattended || self.ending.is_some());
        self.record_event(
            now,
            if halts { Event::Halting { why: why.clone() } } else { Event::Pausing { why: why.clone() } },
        );
        if self.pause.as_ref().is_none_or(|pause| pause.cause < cause) {
            self.pause = Some(Pause { number: self.revision, cause, why, proposal: None });
        }
    }

    pub(super) fn pause_for_job(&mut self, job: &JobKey, why: Reason, now: Timestamp) {
        self.transient.paused_jobs.insert(job.clone());
        self.pause_for(PauseReason::Problem, why, now);
    }

    /// Chooses the next phase. Call this only when no fence is set.
    pub(super) fn advance(&mut self, now: Timestamp) {
        if self.current().is_some_and(|record| record.stage == Stage::Checking) {
            self.set_current_stage(Stage::Waiting);
        }
        if self.pause.is_some() || self.ending.is_some() {
            self.drop_unsent_pins();
        }
        let is_idle = self.in_flight().next().is_none();
        if is_idle && self.ending.is_none() {
            self.end_or_pause_if_due(now);
        }
        let phase = match (&self.ending, &self.pause) {
            // Even a run that is ending restores its jobs first.
            (Some(_), _) if !self.pins.is_empty() => Phase::Following,
            (Some(_), _) if self.review.is_some() => Phase::Ended,
            (Some(_), _) => Phase::Reviewing,
            (None, None) if let Some(next) = self.next_move(now) => {
                self.current = next;
                self.set_current_stage(Stage::Checking);
                return self.enter(Phase::Checking, now);
            }
            (None, _) if !is_idle => Phase::Following,
            (None, Some(Pause { cause: PauseReason::Problem, .. })) => Phase::Replanning,
            (None, Some(_)) => Phase::Paused,
            (None, None) => Phase::Verifying,
        };
        if phase != self.phase {
            self.enter(phase, now);
        }
    }

    /// Decides whether the run ends or pauses now. Call this only when no move is in flight.
    fn end_or_pause_if_due(&mut self, now: Timestamp) {
        let has_more = self.moves.iter().any(MoveRecord::is_pending);
        match (&self.pause, self.deadline_reason(now)) {
            (Some(Pause { cause: PauseReason::Problem, why, .. }), deadline)
                if self.options.unattended || deadline.is_some() =>
            {
                self.end(Outcome::Halted, why.clone());
            }
            (_, Some((outcome, why))) if has_more => self.end(outcome, why),
            (None, _) if has_more && self.transient.steps_left == Some(0) => {
                self.pause_for(PauseReason::Step, Reason::StepMode, now);
            }
            (None, _) if !has_more && self.next_unverified_gap().is_none() => self.finish(),
            _ => {}
        }
    }

    /// Why it is too late to start another move, if it is.
    pub(super) fn deadline_reason(&self, now: Timestamp) -> Option<(Outcome, Reason)> {
        if self.is_token_expiring(now) {
            return Some((Outcome::Halted, Reason::TokenExpiring));
        }
        self.options.until.is_some_and(|until| until <= now).then_some((Outcome::Stopped, Reason::TimeLimit))
    }

    pub(super) fn is_token_expiring(&self, now: Timestamp) -> bool {
        self.options.token_expires.is_some_and(|expiry| expiry < now + MIN_TOKEN_LIFETIME)
    }

    /// The jobs that have moves in flight. The pace counts these, so the moves of one pin count once.
    fn jobs_in_flight(&self) -> impl Iterator<Item = &JobKey> {
        self.in_flight().map(|(_, record)| &record.planned.key).unique()
    }

    /// The index of the move to start now, if any. It waits until the allocations that were stopped first have ended,
    /// so that capacity is freed in the plan's order, and until every canary is placed.
    fn next_move(&self, now: Timestamp) -> Option<usize> {
        let in_flight = self.jobs_in_flight().count();
        // After a large fence, wait until most of the parallel slots are free, so that the next one can be shared.
        let was_large = self.fence.len() > self.options.pace.parallel;
        let max_in_flight = if was_large { self.options.pace.parallel.saturating_sub(1) / 2 } else { usize::MAX };
        let is_full = in_flight > max_in_flight
            || self.stopped_in_flight().any(|(_, record)| !record.old_ended)
            || !self.are_pins_waiting();
        if is_full || (self.transient.waiting_for_in_flight && in_flight > 0) || self.deadline_reason(now).is_some() {
            return None;
        }
        // A fence could make the node of a canary ineligible, and would delay the restore.
        self.startable_moves()
            .first()
            .copied()
            .filter(|index| self.pins.is_empty() || self.moves[*index].starts_first())
    }

    /// The indexes of the moves that may begin now. A move overtakes earlier ones only if they belong to other jobs
    /// and neither could be waiting for capacity that the other frees.
    pub(super) fn startable_moves(&self) -> Vec<usize> {
        let free_slots = self.options.pace.parallel.max(1).saturating_sub(self.jobs_in_flight().count());
        let mut busy_jobs: HashSet<_> = self.jobs_in_flight().collect();
        let mut sources = HashSet::new();
        let mut destinations = HashSet::new();
        let pending = self.moves.iter().enumerate().filter(|(_, record)| record.is_pending()).take(MAX_LOOKAHEAD);
        let independent = pending.filter(|(_, MoveRecord { planned, .. })| {
            let is_free = !sources.contains(&planned.to_id) && !destinations.contains(&planned.from_id);
            sources.insert(&planned.from_id);
            destinations.insert(&planned.to_id);
            busy_jobs.insert(&planned.key) && is_free
        });
        let limit = self.transient.steps_left.map_or(free_slots, |steps| steps.min(free_slots));
        independent.map(|(index, _)| index).take(limit).collect()
    }

    /// Summarizes what a new plan would do, for the operator who has to decide, and then pauses.
    pub(super) fn on_replan(&mut self, analysis: Option<&Analysis>, now: Timestamp) {
        let defaults = PlanOptions::for_objective(&self.objective, &self.limits());
        let max_moves = self.objective.max_moves.unwrap_or(defaults.max_moves);
        let options = PlanOptions { exact: self.objective.exact, max_moves, ..defaults };
        let proposal = analysis.and_then(|analysis| {
            let moves = propose(analysis, &options).ok()?.moves;
            let cluster = analysis.cluster();
            let first_moves = moves.iter().take(MAX_SUMMARY_MOVES).map(|planned| {
                let [from, to] = [&planned.alloc.node, &planned.to].map(|id| cluster.node_name(id).to_owned());
                NewMove::Move { alloc: planned.alloc.alloc_name(), from, to }
            });
            Some(NewPlan { moves: moves.len(), first_moves: first_moves.collect() })
        });
        if let Some(pause) = &mut self.pause {
            pause.proposal = proposal;
        }
        self.enter(Phase::Paused, now);
    }

    pub(super) fn check_pause_timeout(&mut self, now: Timestamp) {
        let Some(pause) = &self.pause else { return self.advance(now) };
        let outcome = if pause.cause == PauseReason::Problem { Outcome::Halted } else { Outcome::Stopped };
        let ending = match self.deadline_reason(now) {
            Some((_, why)) => why,
            None if now.since(self.since) < PAUSE_TIMEOUT => return,
            None => Reason::NotResumed { seconds: PAUSE_TIMEOUT.as_secs() },
        };
        self.end(outcome, Reason::EndedWhilePaused { paused_for: pause.why.clone().into(), ended_for: ending.into() });
        self.advance(now);
    }
}
