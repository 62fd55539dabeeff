//! Which move comes next, and whether any does: the run's terms, an operator's orders, and pauses.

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

/// A run holds the lock, so one that is forgotten has to end.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3_600);
/// A token has to last this long for a fence to be raised with it.
pub(crate) const TOKEN_MARGIN: Duration = Duration::from_secs(60);
/// How many moves of a new proposal are named.
const OUTLINED: usize = 5;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub pace: Pace,
    /// Nobody is there to decide, so trouble ends the run instead of pausing it.
    pub unattended: bool,
    /// No move begins after this.
    pub until: Option<Timestamp>,
    pub token_expires: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Directive {
    pub order: Order,
    /// A clause that says on whose account.
    pub why: String,
    /// The pause that was known when it was given. An order to go on holds for no later one.
    #[serde(default)]
    pub answers: Option<u64>,
}

impl Directive {
    pub fn stop(why: impl ToString) -> Self {
        Self { order: Order::Stop, why: why.to_string(), answers: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pause {
    /// The revision of the run at which it began.
    pub number: u64,
    pub cause: Hold,
    /// A clause without a full stop.
    pub why: String,
    pub proposal: Option<Sequel>,
}

/// Why a run is paused, the weightiest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    Step,
    Asked,
    Trouble,
}

impl Run {
    /// Whether an order would do anything.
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

    /// Acts on a pause or an ending that has come from outside.
    pub(super) fn heed(&mut self, now: Timestamp) {
        match self.phase {
            // The stop is made, and lifting before Nomad has decided would send the copy anywhere.
            Phase::Deciding => {}
            // A fence that was never asked for must not lay claim to what an operator does next.
            Phase::Fencing => {
                self.fence.clear();
                self.advance(now);
            }
            _ => self.break_off(now),
        }
    }

    /// Leaves what it is doing, by way of lifting the fence if one may be up.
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

    /// Chooses the next phase. No fence may stand.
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

    /// With nothing in flight, decides whether the run ends or pauses here.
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

    /// Why it is too late for another move.
    pub(super) fn curfew(&self, now: Timestamp) -> Option<(Outcome, &'static str)> {
        if self.terms.token_expires.is_some_and(|expiry| expiry < now + TOKEN_MARGIN) {
            return Some((Outcome::Halted, "the run's token is about to expire, and then no fence could be lifted"));
        }
        self.terms.until.is_some_and(|until| until <= now).then_some((Outcome::Stopped, "its time limit has passed"))
    }

    /// A fence starts a move only once the old allocations of earlier fences have ended: capacity is
    /// freed in the plan's order.
    fn next_move(&self, now: Timestamp) -> Option<usize> {
        let flights = self.flights().count();
        // A large fence waits until most of the pace is free, so that several moves can share it.
        let was_large = self.fence.len() > self.terms.pace.parallel;
        let most_flights = if was_large { self.terms.pace.parallel.saturating_sub(1) / 2 } else { usize::MAX };
        let is_full = flights > most_flights || self.flights().any(|(_, record)| !record.old_ended);
        if is_full || (self.mind.holding && flights > 0) || self.curfew(now).is_some() {
            return None;
        }
        self.candidates().first().copied()
    }

    /// The moves that may begin now. One overtakes others only if they are of other jobs, and neither
    /// side could be waiting for the other's capacity.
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

    /// Outlines what a new plan would do, for the operator who has to decide.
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
