//! A run carries out an approved plan. It is a pure state machine: [`Run::next`] says what to do,
//! a driver does it, and [`Run::observe`] takes the result. The same value is the journal.
//!
//! ```text
//! Checking ─▶ Fencing ─▶ Stopping ─▶ Deciding ─▶ Lifting ─▶ Following ─▶ (next move)
//!     │          └──────────┴─ trouble ─────────▶   │                        │
//!     └───────────────── trouble ──────────────▶  Ended  ◀── Verifying ◀─────┘
//! ```

mod fence;
mod journal;
mod moving;
mod step;
mod verifying;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::fence::{Mark, Post, Stamp};
pub use self::journal::{JOURNAL_LIMIT, JournalError, TooLarge};
pub use self::step::{Action, Activity, Lifted, Observation, Step, StopReply};
use crate::model::NodeEvent;
use crate::names::{AllocId, JobKey, NodeId, RunId};
use crate::plan::{Approved, Limits};
use crate::time::Timestamp;
use crate::view::{Aims, Gap, LogLine, Move, Outcome, Stage};
use crate::words;

/// A stored format: later releases must read it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    /// Set as soon as the end is decided, which may be before the fence is down.
    pub ending: Option<Ending>,
    /// The newest fence. It stays after the lift, in case a lost write lands late.
    pub fence: Vec<Post>,
    pub moves: Vec<MoveRecord>,
    pub gaps: Vec<GapRecord>,
    pub log: Vec<LogLine>,
    /// Events that a fence pushed out of the few that Nomad keeps for a node.
    pub saved_events: Vec<(String, NodeEvent)>,
    #[serde(default)]
    aims: Aims,
    max_fence: usize,
    own_job: Option<JobKey>,
    /// The move under way. Past the last one, gaps are being verified.
    current: usize,
    /// The nodes on which the current move may land.
    #[serde(skip)]
    choices: BTreeSet<NodeId>,
    /// Rounds of the current phase that led nowhere.
    #[serde(skip)]
    rounds: u32,
    /// Unacceptable landings in a row.
    #[serde(skip)]
    astray: u32,
}

/// In the order that one move goes through them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Checking,
    Fencing,
    Stopping,
    Deciding,
    Lifting,
    Following,
    Verifying,
    Evaluating,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    /// A clause without a full stop.
    pub why: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MoveRecord {
    /// Without its fence, which is chosen anew before the move.
    pub planned: Move,
    pub stage: Stage,
    /// Nomad's answer to the stop.
    pub stop_index: Option<u64>,
    pub replacement: Option<Replacement>,
    /// The group's `healthy_deadline`.
    deadline_seconds: u64,
    old_ended: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replacement {
    pub alloc: AllocId,
    pub node: NodeId,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GapRecord {
    pub gap: Gap,
    /// Unset until it has been verified.
    pub closed: Option<bool>,
    evaluated: bool,
}

impl Run {
    pub const FORMAT: u32 = 1;

    pub fn start(
        approved: &Approved,
        id: RunId,
        owner: &str,
        limits: &Limits,
        now: Timestamp,
    ) -> Result<Self, TooLarge> {
        let plan = approved.plan();
        let record = |planned: &Move| MoveRecord {
            planned: Move { fence: Vec::new(), ..planned.clone() },
            stage: Stage::Waiting,
            stop_index: None,
            replacement: None,
            deadline_seconds: 0,
            old_ended: false,
        };
        let mut run = Self {
            format: Self::FORMAT,
            id,
            region: plan.region.clone(),
            owner: owner.to_owned(),
            started_at: now,
            revision: 0,
            phase: Phase::Checking,
            since: now,
            ending: None,
            fence: Vec::new(),
            moves: plan.moves.iter().map(record).collect(),
            gaps: plan.gaps.iter().map(|gap| GapRecord { gap: gap.clone(), closed: None, evaluated: false }).collect(),
            log: Vec::new(),
            saved_events: Vec::new(),
            aims: plan.aims.clone(),
            max_fence: plan.max_fence,
            own_job: limits.own_job.clone(),
            current: 0,
            choices: BTreeSet::new(),
            rounds: 0,
            astray: 0,
        };
        run.note(now, format!("{} approved by {owner}.", words::count(plan.moves.len(), "move")));
        run.begin_move(now);
        run.ensure_it_fits(plan.moves.iter().map(|planned| planned.fence.len()).max().unwrap_or(0))?;
        Ok(run)
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// Takes up a run whose driver has gone, or whose fence still stands. All that is then left to
    /// do is to lift the fence: a recovery never starts a move.
    pub fn recover(&mut self, now: Timestamp) {
        let phase = self.phase;
        if phase != Phase::Ended {
            let why = match self.moves.get(self.current).map(|record| record.planned.label()) {
                Some(label) if phase >= Phase::Stopping => {
                    format!("the process that ran it went away while moving {label}; check that job")
                }
                Some(label) => format!("the process that ran it went away before {label} was stopped"),
                None => "the process that ran it went away after the last move".to_owned(),
            };
            self.ending.get_or_insert(Ending { outcome: Outcome::Interrupted, why });
        }
        self.note(now, "Cleaning up.".to_owned());
        self.enter(Phase::Lifting, now);
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        (self.phase, self.since, self.rounds) = (phase, now, 0);
        self.revision += 1;
    }

    fn note(&mut self, at: Timestamp, text: String) {
        self.log.push(LogLine { at, text });
        self.revision += 1;
    }

    /// Ends the run, by way of lifting the fence if one may be up. The first reason stands, unless
    /// it was only somebody's wish and now there is trouble.
    fn end(&mut self, outcome: Outcome, why: String, now: Timestamp) {
        self.ending.take_if(|ending| ending.outcome == Outcome::Stopped && outcome == Outcome::Halted);
        self.ending.get_or_insert(Ending { outcome, why });
        match self.phase {
            Phase::Lifting | Phase::Ended => {}
            Phase::Fencing | Phase::Stopping | Phase::Deciding => self.enter(Phase::Lifting, now),
            _ => self.enter(Phase::Ended, now),
        }
    }

    fn halt(&mut self, why: String, now: Timestamp) {
        self.end(Outcome::Halted, why, now);
    }

    fn begin_move(&mut self, now: Timestamp) {
        self.reach(Stage::Checking);
        self.enter(if self.current < self.moves.len() { Phase::Checking } else { Phase::Verifying }, now);
        if self.phase == Phase::Verifying && self.gaps.is_empty() {
            self.finish(now);
        }
    }

    fn reach(&mut self, stage: Stage) {
        if let Some(record) = self.moves.get_mut(self.current) {
            record.stage = stage;
        }
    }
}
