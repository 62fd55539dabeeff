//! Chooses a run's next move or phase, from its options, operators' commands and pauses.

use std::collections::HashSet;
use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_shared::domain::{Order, Outcome, Pace, Sequel, Stage};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{MoveRecord, Phase, Run};
use crate::plan::{LOOKAHEAD, Options, propose};

/// A run that stays paused for this long ends, because it holds the lock.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3_600);
/// No fence is set with a token that expires sooner than this.
pub(crate) const TOKEN_MARGIN: Duration = Duration::from_secs(60);
/// How many moves of a new plan are listed in a [`ReplanSummary`].
const OUTLINED: usize = 5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub pace: Pace,
    /// No operator is watching, so a problem ends the run instead of pausing it.
    pub unattended: bool,
    /// No move begins after this time.
    pub until: Option<Timestamp>,
    pub token_expires: Option<Timestamp>,
}

/// An operator's command to a run. This type is part of the stored format of commands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directive {
    #[serde(rename = "order")]
    pub order: Order,
    /// Who or what asked for the command, as a clause.
    pub why: String,
    /// The [`Pause::number`] that the sender saw. A resume or step is ignored if the run has paused again since.
    #[serde(default, rename = "answers")]
    pub answers: Option<u64>,
}

impl Directive {
    pub fn stop(why: impl ToString) -> Self {
        Self { order: Order::Stop, why: why.to_string(), answers: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    /// Identifies the pause. It is the run's revision when the pause began.
    pub number: u64,
    pub cause: Hold,
    /// The reason, as a clause without a full stop.
    pub why: String,
    pub proposal: Option<Sequel>,
}

/// Why a run is paused, from the least to the most serious.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Step,
    #[serde(rename = "asked")]
    Asked,
    #[serde(rename = "trouble")]
    Trouble,
}

impl Run {
    /// Whether a command would have any effect now.
    pub fn heeds(&self, order: Order) -> bool {
        self.ending.is_none()
            && match order {
                Order::Pause => self.pause.is_none(),
                Order::Resume | Order::Step => self.is_paused(),
                Order::Stop => true,
            }
    }

    pub(super) fn obey(&mut self, Directive { order, why, answers }: Directive, now: Timestamp) {
        let is_late = order.goes_on() && answers != self.pause.as_ref().map(|pause| pause.number);
        if is_late || !self.heeds(order) {
            return;
        }
        match order {
            Order::Pause => self.pause_for(Hold::Asked, why, now),
            Order::Stop => {
                self.note(now, format!("Stopping: {why}."));
                self.end(Outcome::Stopped, why);
            }
            Order::Resume | Order::Step => {
                self.note(now, format!("{}: {why}.", if order == Order::Step { "One more move" } else { "Resuming" }));
                (self.pause, self.mind.allowance, self.mind.astray) = (None, (order == Order::Step).then_some(1), 0);
            }
        }
        self.heed(now);
    }

    /// Reacts to a pause or an ending that was caused from outside the current phase.
    pub(super) fn heed(&mut self, now: Timestamp) {
        match self.phase {
            // The allocation is already stopped. Lifting before Nomad has scheduled would let the replacement go anywhere.
            Phase::Deciding => {}
            // No fence write has been sent yet. Forget the fence, or a later change by an operator could look like ours.
            Phase::Fencing => {
                self.fence.clear();
                self.advance(now);
            }
            _ => self.break_off(now),
        }
    }

    /// Abandons the current phase, lifting the fence first if one may be set.
    pub(super) fn break_off(&mut self, now: Timestamp) {
        match self.phase {
            Phase::Lifting | Phase::Reviewing | Phase::Ended => {}
            Phase::Fencing | Phase::Stopping | Phase::Deciding => self.enter(Phase::Lifting, now),
            _ => self.advance(now),
        }
    }

    pub(super) fn pause_for(&mut self, cause: Hold, why: String, now: Timestamp) {
        let course = if cause == Hold::Trouble && self.terms.unattended { "Halting" } else { "Pausing" };
        self.note(now, format!("{course}: {}", text::sentence(&why)));
        if self.pause.as_ref().is_none_or(|pause| pause.cause < cause) {
            self.pause = Some(Pause { number: self.revision, cause, why, proposal: None });
        }
    }

    pub(super) fn pause_for_job(&mut self, job: &JobKey, why: String, now: Timestamp) {
        self.mind.excused.insert(job.clone());
        self.pause_for(Hold::Trouble, why, now);
    }

    /// Chooses the next phase. Call this only when no fence is set.
    pub(super) fn advance(&mut self, now: Timestamp) {
        if self.current().is_some_and(|record| record.stage == Stage::Checking) {
            self.reach(Stage::Waiting);
        }
        let is_idle = self.flights().next().is_none();
        if is_idle && self.ending.is_none() {
            self.take_stock(now);
        }
        let phase = match (&self.ending, &self.pause) {
            (Some(_), _) if self.review.is_some() => Phase::Ended,
            (Some(_), _) => Phase::Reviewing,
            (None, None) if let Some(next) = self.next_move(now) => {
                self.current = next;
                self.reach(Stage::Checking);
                return self.enter(Phase::Checking, now);
            }
            (None, _) if !is_idle => Phase::Following,
            (None, Some(Pause { cause: Hold::Trouble, .. })) => Phase::Replanning,
            (None, Some(_)) => Phase::Paused,
            (None, None) => Phase::Verifying,
        };
        if phase != self.phase {
            self.enter(phase, now);
        }
    }

    /// Decides whether the run ends or pauses now. Call this only when no move is in flight.
    fn take_stock(&mut self, now: Timestamp) {
        let has_more = self.moves.iter().any(MoveRecord::is_to_come);
        match (&self.pause, self.curfew(now)) {
            (Some(Pause { cause: Hold::Trouble, why, .. }), curfew) if self.terms.unattended || curfew.is_some() => {
                self.end(Outcome::Halted, why.clone());
            }
            (_, Some((outcome, why))) if has_more => self.end(outcome, why.to_owned()),
            (None, _) if has_more && self.mind.allowance == Some(0) => {
                self.pause_for(Hold::Step, "each move waits for an operator".to_owned(), now);
            }
            (None, _) if !has_more && self.unverified().is_none() => self.finish(),
            _ => {}
        }
    }

    /// Why it is too late to start another move, if it is.
    pub(super) fn curfew(&self, now: Timestamp) -> Option<(Outcome, &'static str)> {
        if self.terms.token_expires.is_some_and(|expiry| expiry < now + TOKEN_MARGIN) {
            return Some((
                Outcome::Halted,
                "the run's token is about to expire, and it could not lift a fence after that",
            ));
        }
        self.terms.until.is_some_and(|until| until <= now).then_some((Outcome::Stopped, "its time limit has passed"))
    }

    /// The index of the move to start now, if any. A new fence waits until the old allocations of earlier moves have
    /// ended, so that capacity is freed in the plan's order.
    fn next_move(&self, now: Timestamp) -> Option<usize> {
        let flights = self.flights().count();
        // After a large fence, wait until most of the parallel slots are free, so that the next one can be shared.
        let was_large = self.fence.len() > self.terms.pace.parallel;
        let most_flights = if was_large { self.terms.pace.parallel.saturating_sub(1) / 2 } else { usize::MAX };
        let is_full = flights > most_flights || self.flights().any(|(_, record)| !record.old_ended);
        if is_full || (self.mind.holding && flights > 0) || self.curfew(now).is_some() {
            return None;
        }
        self.candidates().first().copied()
    }

    /// The indexes of the moves that may begin now. A move overtakes earlier ones only if they belong to other jobs
    /// and neither could be waiting for capacity that the other frees.
    pub(super) fn candidates(&self) -> Vec<usize> {
        let free = self.terms.pace.parallel.max(1).saturating_sub(self.flights().count());
        let mut busy: HashSet<_> = self.flights().map(|(_, record)| &record.planned.key).collect();
        let (mut sources, mut destinations) = (HashSet::new(), HashSet::new());
        let to_come = self.moves.iter().enumerate().filter(|(_, record)| record.is_to_come()).take(LOOKAHEAD);
        let independent = to_come.filter(|(_, MoveRecord { planned, .. })| {
            let is_free = !sources.contains(&planned.to_id) && !destinations.contains(&planned.from_id);
            sources.insert(&planned.from_id);
            destinations.insert(&planned.to_id);
            busy.insert(&planned.key) && is_free
        });
        independent.map(|(place, _)| place).take(free.min(self.mind.allowance.unwrap_or(free))).collect()
    }

    /// Summarizes what a new plan would do, for the operator who has to decide, and then pauses.
    pub(super) fn replanned(&mut self, analysis: Option<&Analysis>, now: Timestamp) {
        let usual = Options::pursuing(&self.aims, &self.limits());
        let max_moves = self.aims.max_moves.unwrap_or(usual.max_moves);
        let options = Options { exact: self.aims.exact, max_moves, ..usual };
        let proposal = analysis.and_then(|analysis| {
            let (steps, cluster) = (propose(analysis, &options).ok()?.steps, analysis.cluster());
            let opening = steps.iter().take(OUTLINED).map(|step| {
                let [from, to] = [&step.alloc.node, &step.to].map(|id| cluster.node_name(id));
                format!("{} from {from} to {to}", step.alloc.label())
            });
            Some(Sequel { moves: steps.len(), opening: opening.collect() })
        });
        self.pause.iter_mut().for_each(|pause| pause.proposal.clone_from(&proposal));
        self.enter(Phase::Paused, now);
    }

    pub(super) fn rested(&mut self, now: Timestamp) {
        let Some(pause) = &self.pause else { return self.advance(now) };
        let outcome = if pause.cause == Hold::Trouble { Outcome::Halted } else { Outcome::Stopped };
        let ending = match self.curfew(now) {
            Some((_, why)) => why.to_owned(),
            None if now.since(self.since) < LONGEST_PAUSE => return,
            None => format!("nobody resumed it within {}", text::span(LONGEST_PAUSE)),
        };
        self.end(outcome, format!("it was paused because {}, and {ending}", pause.why));
        self.advance(now);
    }
}
