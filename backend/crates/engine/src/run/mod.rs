//! A run carries out an approved plan. It is a pure state machine: [`Run::next`] says what to do,
//! a driver does it, and [`Run::observe`] takes the result. The same value is the journal.
//!
//! One move at a time goes along the top row, which is the only place where a fence stands. Moves
//! that share a fence go back from `Deciding` to `Stopping`. From every other phase, and from
//! `Lifting`, [`Run::advance`] chooses the next.
//!
//! ```text
//! Checking ─▶ Fencing ─▶ Stopping ⇄ Deciding ─▶ Lifting
//!    ▲                                             │
//!    ├───────────────── Following ◀────────────────┘
//!    │                      │
//!  Paused ◀─ Replanning ◀───┴─▶ Verifying ⇄ Evaluating
//!                                   └─▶ Reviewing ─▶ Ended
//! ```

mod bystanders;
mod checking;
mod following;
mod journal;
mod moving;
mod pacing;
mod record;
mod review;
mod sharing;
mod step;
mod verifying;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use plimsoll_cluster::model::{Mark, NodeEvent, Post};
use plimsoll_shared::domain::{Aims, Figures, LogLine, Outcome, Stage};
use plimsoll_shared::ids::{JobKey, NodeId, RunId};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::journal::{JOURNAL_LIMIT, JournalError, Unread, Written};
pub(crate) use self::moving::DECISION;
pub(crate) use self::pacing::TOKEN_MARGIN;
pub use self::pacing::{Directive, Hold, LONGEST_PAUSE, Pause, Terms};
pub use self::record::{GapRecord, MoveRecord, MoveResult, Replacement};
pub use self::review::Review;
pub use self::step::{Action, JobAllocs, Lifted, Message, Observation, Picture, Step, StopReply};
use crate::plan::{Approved, Cause, Limits};

/// How many lines of the log, and how many saved events, a run remembers.
const REMEMBERED: usize = 400;
/// What a recovery adds to the revision, to get past all that the lost driver never wrote down.
const LEAP: u64 = 1 << 20;

/// A stored format: later releases must read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub format: u32,
    pub id: RunId,
    pub region: String,
    pub owner: String,
    pub started_at: Timestamp,
    /// Rises with every change, so that the newer of two copies can be told.
    pub revision: u64,
    pub phase: Phase,
    /// When the phase began, or last got further.
    pub since: Timestamp,
    /// Set as soon as it is decided, which may be before the fence is down. So is the ending.
    #[serde(default)]
    pub pause: Option<Pause>,
    pub ending: Option<Ending>,
    /// The newest fence. It stays after the lift, in case a lost write lands late.
    pub fence: Vec<Post>,
    /// The move that the fence is for.
    current: usize,
    pub moves: Vec<MoveRecord>,
    pub gaps: Vec<GapRecord>,
    /// How many further Variables hold the moves and gaps that do not fit this one.
    #[serde(default)]
    pub sheets: usize,
    #[serde(default)]
    pub unread: Unread,
    #[serde(default)]
    pub before: Option<Figures>,
    #[serde(default)]
    pub previewed: Option<Figures>,
    #[serde(default)]
    pub review: Option<Review>,
    pub log: Vec<LogLine>,
    /// How many lines have been dropped from the front of the log.
    #[serde(default)]
    pub forgotten: usize,
    /// Events that a fence pushed out of the few that Nomad keeps for a node.
    pub saved_events: Vec<(String, NodeEvent)>,
    #[serde(default)]
    pub aims: Aims,
    #[serde(default)]
    pub terms: Terms,
    max_fence: usize,
    own_job: Option<JobKey>,
    #[serde(skip)]
    mind: Mind,
}

/// What only a run's own driver needs. A recovery does without.
#[derive(Clone, Debug, Default)]
struct Mind {
    /// Rounds of the current phase that led nowhere.
    rounds: u32,
    decision: moving::Decision,
    /// Since when no read has been answered.
    blind_since: Option<Timestamp>,
    /// Unacceptable landings in a row.
    astray: u32,
    /// How many more stops may be made before a pause. Unset: any number.
    allowance: Option<usize>,
    /// No move begins until one of those in flight has ended.
    holding: bool,
    /// The jobs for whose trouble the run has paused. What is still in their way after that is skipped.
    excused: BTreeSet<JobKey>,
    /// How long to wait before the next check, where that is known.
    retry_in: Option<Duration>,
    /// The moves that are still to be made behind the fence.
    sharing: VecDeque<usize>,
    /// The current phase has read what it needs, and may now write.
    may_write: bool,
    bystanders: bystanders::Bystanders,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Checking,
    Fencing,
    Stopping,
    Deciding,
    Lifting,
    Following,
    Replanning,
    Paused,
    Verifying,
    Evaluating,
    Reviewing,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// A clause without a full stop.
    pub why: String,
}

impl Run {
    /// Each node that this run has fenced, with the proof that the fence is its own.
    pub fn fence_writes(&self) -> impl Iterator<Item = (NodeId, Mark)> {
        self.fence.iter().map(|fenced| (fenced.node.clone(), fenced.mark))
    }

    pub const FORMAT: u32 = 2;

    pub fn start(approved: &Approved, id: RunId, owner: &str, terms: Terms, limits: &Limits, now: Timestamp) -> Self {
        let plan = approved.plan();
        let mut run = Self {
            format: Self::FORMAT,
            id,
            region: plan.region.clone(),
            owner: owner.to_owned(),
            started_at: now,
            revision: 0,
            phase: Phase::Following,
            since: now,
            pause: None,
            ending: None,
            fence: Vec::new(),
            current: 0,
            moves: plan.moves.iter().map(MoveRecord::new).collect(),
            gaps: plan.gaps.iter().map(GapRecord::new).collect(),
            sheets: 0,
            unread: Unread::default(),
            before: Some(approved.before),
            previewed: Some(plan.after),
            review: None,
            log: Vec::new(),
            forgotten: 0,
            saved_events: Vec::new(),
            aims: plan.aims.clone(),
            terms,
            max_fence: plan.max_fence,
            own_job: limits.own_job.clone(),
            mind: Mind { allowance: terms.pace.step.then_some(1), ..Mind::default() },
        };
        run.note(now, format!("{} approved by {owner}.", text::count(plan.moves.len(), "move")));
        // The pre-flight has told of these.
        for (place, (_, verdict)) in approved.moves().enumerate() {
            if let Some(Err(hitch)) = verdict
                && hitch.cause == Cause::Stale
            {
                run.skip(place, hitch, now);
            }
        }
        run.advance(now);
        run
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// Whether a node may be ineligible for the current move.
    pub fn is_behind_a_fence(&self) -> bool {
        matches!(self.phase, Phase::Fencing | Phase::Stopping | Phase::Deciding | Phase::Lifting)
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_some() && self.ending.is_none() && !self.is_behind_a_fence()
    }

    /// The move that is being checked, or that the fence is for.
    pub fn current(&self) -> Option<&MoveRecord> {
        self.moves.get(self.current)
    }

    /// The nodes that a run which is over could not make eligible again.
    pub fn stranded(&self) -> impl Iterator<Item = &Post> {
        self.fence.iter().filter(|post| self.is_over() && !post.down)
    }

    /// Takes up a run whose driver has gone, or whose fence still stands. All that is then left to
    /// do is to lift the fence and take stock: a recovery never starts a move.
    pub fn recover(&mut self, now: Timestamp) {
        if self.phase == Phase::Stopping {
            // Nobody knows whether the stop was sent.
            self.reach(Stage::Moving);
        }
        let why = "the process that ran it went away".to_owned();
        self.ending.get_or_insert(Ending { outcome: Outcome::Interrupted, why });
        self.revision = self.revision.saturating_add(LEAP);
        self.note(now, "Cleaning up.".to_owned());
        self.enter(Phase::Lifting, now);
    }

    pub fn limits(&self) -> Limits {
        Limits { max_fence: self.max_fence, own_job: self.own_job.clone() }
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        (self.phase, self.since, self.mind.rounds) = (phase, now, 0);
        self.mind.may_write = false;
        self.revision += 1;
    }

    fn note(&mut self, at: Timestamp, text: String) {
        self.log.push(LogLine { at, text });
        self.forgotten += self.log.drain(..self.log.len().saturating_sub(REMEMBERED)).count();
        self.revision += 1;
    }

    /// The first reason stands, unless it was only somebody's wish and now there is trouble.
    fn end(&mut self, outcome: Outcome, why: String) {
        self.ending.take_if(|ending| ending.outcome == Outcome::Stopped && outcome == Outcome::Halted);
        self.ending.get_or_insert(Ending { outcome, why });
        self.revision += 1;
    }

    /// Ends the run for a fault that no operator's choice would mend.
    fn halt(&mut self, why: String, now: Timestamp) {
        self.end(Outcome::Halted, why);
        self.break_off(now);
    }

    fn reach(&mut self, stage: Stage) {
        if let Some(record) = self.moves.get_mut(self.current) {
            record.stage = stage;
        }
    }
}
