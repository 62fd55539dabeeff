//! A run applies an approved plan. It is a pure state machine: [`Run::next`] returns the next action, a driver
//! performs it, and [`Run::observe`] receives the result. The serialized [`Run`] is the journal.
//!
//! The phases from `Fencing` to `Lifting` make one stop-first move at a time, and are in `stop_first/`. Only those
//! phases have a *fence*: nodes that are briefly ineligible, to steer a replacement. A start-first move goes straight
//! to `Following`, where `start_first/` takes its pin through its own steps. [`Run::advance`] chooses between the
//! phases.
//!
//! ```text
//! Checking ─▶ Fencing ─▶ Stopping ⇄ Deciding ─▶ Lifting
//!    ▲                                             │
//!    ├───────────────── Following ◀────────────────┘
//!    │                      │
//!  Paused ◀─ Replanning ◀───┴─▶ Verifying ⇄ Evaluating
//!                                   └─▶ Reviewing ─▶ Ended
//! ```

mod checking;
mod event;
mod following;
mod job_allocs;
mod journal;
mod other_jobs;
mod pacing;
mod record;
mod review;
mod start_first;
mod step;
mod stop_first;
mod verifying;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use plimsoll_cluster::model::{FencedNode, NodeEvent};
use plimsoll_shared::domain::{Objective, Outcome, PlanMetrics, Stage};
use plimsoll_shared::ids::{JobKey, RunId};

use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::event::{Event, JobOnNode, JobOnNodes, LogEntry, ProblemMetric, Reason, Remark, Sample};
pub use self::job_allocs::{JobAllocs, PinnedJob};
pub use self::journal::{JOURNAL_LIMIT, JournalError, SerializedJournal, UnreadableChunks};
pub(crate) use self::pacing::MIN_TOKEN_LIFETIME;
pub use self::pacing::{CommandRequest, NewMove, NewPlan, PAUSE_TIMEOUT, Pause, PauseReason, RunOptions};
pub use self::record::{GapRecord, MoveRecord, MoveResult, Replacement};
pub use self::review::RunReview;
pub use self::start_first::{PinRecord, PinStep};
pub use self::step::{Action, ClusterReading, Interrupt, LiftOutcome, Observation, Step, WriteError};
pub(crate) use self::stop_first::SCHEDULER_TIMEOUT;
use crate::plan::{Approved, BlockerCause, MoveLimits};

/// The most log lines, and the most saved node events, that a run keeps.
const MAX_LOG_ENTRIES: usize = 400;
/// Recovery adds this to the revision, to exceed any revision that the crashed driver reached but did not save.
const RECOVERY_REVISION_STEP: u64 = 1 << 20;

/// The complete state of a run. This is a stored format: later releases must be able to read it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Run {
    pub format: u32,
    pub id: RunId,
    pub region: String,
    pub owner: String,
    pub started_at: Timestamp,
    /// Increases with every change, so that the newer of two versions of a run can be identified.
    pub revision: u64,
    pub phase: Phase,
    /// When the current phase began or last made progress.
    pub since: Timestamp,
    /// The pause and the ending are set as soon as they are decided, which may be before the fence is lifted.
    #[serde(default)]
    pub pause: Option<Pause>,
    pub ending: Option<Ending>,
    /// The nodes of the latest fence. They are kept after the lift, in case an unanswered write takes effect late.
    pub fence: Vec<FencedNode>,
    /// The jobs that have, or may have, a pin of this run. They take turns, and the first is next.
    #[serde(default, skip_serializing_if = "VecDeque::is_empty")]
    pub pins: VecDeque<PinRecord>,
    /// The jobs that the run has given up restoring.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_pinned: Vec<JobKey>,
    /// When the driver last recorded that it is still attending to its pins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attended_at: Option<Timestamp>,
    /// The index in `moves` of the move that is being checked or fenced.
    current: usize,
    pub moves: Vec<MoveRecord>,
    pub gaps: Vec<GapRecord>,
    /// How many extra Variables hold the moves and gaps that do not fit in the journal's header.
    #[serde(default, rename = "sheets")]
    pub chunk_count: usize,
    #[serde(default, rename = "unread")]
    pub unreadable: UnreadableChunks,
    #[serde(default)]
    pub before: Option<PlanMetrics>,
    #[serde(default)]
    pub previewed: Option<PlanMetrics>,
    #[serde(default)]
    pub review: Option<RunReview>,
    pub log: Vec<LogEntry>,
    /// How many lines have been dropped from the start of the log.
    #[serde(default, rename = "forgotten")]
    pub dropped_log_lines: usize,
    /// Node events, by node name, that fencing pushed out of the ten that Nomad keeps for each node.
    pub saved_events: Vec<(String, NodeEvent)>,
    #[serde(default, rename = "aims")]
    pub objective: Objective,
    #[serde(default, rename = "terms")]
    pub options: RunOptions,
    max_fence: usize,
    own_job: Option<JobKey>,
    #[serde(skip)]
    transient: Transient,
}

/// The state that is not saved in the journal. Only the run's own driver needs it; recovery does not.
#[derive(Clone, Debug, Default)]
struct Transient {
    /// How many actions the current phase has performed without making progress.
    attempts: u32,
    /// Since when every read from Nomad has failed.
    unreachable_since: Option<Timestamp>,
    /// How many replacements in a row were placed on nodes that were not acceptable.
    consecutive_misses: u32,
    /// How many more allocations may be stopped before the run pauses. `None` means no limit.
    steps_left: Option<usize>,
    /// While this is set, no move begins until one of the moves in flight has finished.
    waiting_for_in_flight: bool,
    /// The jobs that the run has already paused or waited for. If one blocks a move again, that move is skipped.
    paused_jobs: BTreeSet<JobKey>,
    /// How long to wait before the next check, if the check knows when its blocker will clear.
    retry_in: Option<Duration>,
    /// The current phase has finished its reads, and may now make its write.
    may_write: bool,
    other_jobs: other_jobs::OtherJobs,
    stop_first: stop_first::StopFirstState,
}

/// The states of the state machine. The module's documentation shows the transitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// Checking the next move against a new read of the cluster.
    Checking,
    /// Making the fence's nodes ineligible.
    Fencing,
    /// Checking the group's health once more, then stopping the allocation.
    Stopping,
    /// Waiting, with the fence set, for Nomad's scheduler to place the replacement.
    Deciding,
    /// Making the fence's nodes eligible again.
    Lifting,
    /// Waiting for old allocations to end and for replacements to become healthy, and attending to pins.
    Following,
    /// Working out what a new plan would do, before pausing for a problem.
    Replanning,
    Paused,
    /// Waiting for system jobs to start on the nodes where capacity was freed.
    Verifying,
    /// Asking Nomad to evaluate a node whose system job has not been placed.
    Evaluating,
    /// Reading the cluster a last time to work out the result.
    Reviewing,
    Ended,
}

/// How and why a run ends.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    pub why: Reason,
}

impl Run {
    /// Format 2 has no pins, and has sentences in place of typed events. It is read as it is.
    pub const FORMAT: u32 = 3;
    pub const OLDEST_FORMAT: u32 = 2;

    pub fn start(
        approved: &Approved,
        id: RunId,
        owner: &str,
        options: RunOptions,
        limits: &MoveLimits,
        now: Timestamp,
    ) -> Self {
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
            pins: VecDeque::new(),
            left_pinned: Vec::new(),
            attended_at: None,
            current: 0,
            moves: plan.moves.iter().map(MoveRecord::new).collect(),
            gaps: plan.gaps.iter().map(GapRecord::new).collect(),
            chunk_count: 0,
            unreadable: UnreadableChunks::default(),
            before: Some(approved.before),
            previewed: Some(plan.after),
            review: None,
            log: Vec::new(),
            dropped_log_lines: 0,
            saved_events: Vec::new(),
            objective: plan.objective.clone(),
            options,
            max_fence: plan.max_fence,
            own_job: limits.own_job.clone(),
            transient: Transient { steps_left: options.pace.step.then_some(1), ..Transient::default() },
        };
        run.record_event(now, Event::Approved { moves: plan.moves.len(), by: owner.to_owned() });
        // Skip the stale moves now. The pre-flight has already warned about them.
        for (index, (_, check)) in approved.moves().enumerate() {
            if let Some(Err(blocker)) = check
                && blocker.cause == BlockerCause::Stale
            {
                run.skip(index, blocker, now);
            }
        }
        run.advance(now);
        run
    }

    pub fn is_over(&self) -> bool {
        self.phase == Phase::Ended
    }

    /// The name stored in the lock while the run holds it. Messages continue it with "holds the lock".
    pub fn lock_holder_name(&self) -> String {
        format!("the run {}, started by {},", self.id, self.owner)
    }

    pub fn is_paused(&self) -> bool {
        self.pause.is_some() && self.ending.is_none() && !self.has_active_fence()
    }

    /// The move that is being checked, or that the fence is for.
    pub fn current(&self) -> Option<&MoveRecord> {
        self.moves.get(self.current)
    }

    /// Takes over a run whose driver has crashed, or that left nodes fenced or jobs pinned. The run then only lifts the
    /// fence, restores its jobs and works out its result: recovery never starts or promotes a move.
    pub fn recover(&mut self, now: Timestamp) {
        if self.phase == Phase::Stopping {
            // The stop may or may not have been sent, so assume that it was.
            self.set_current_stage(Stage::Moving);
        }
        self.ending.get_or_insert(Ending { outcome: Outcome::Interrupted, why: Reason::Crashed });
        self.take_over_pins(now);
        self.revision = self.revision.saturating_add(RECOVERY_REVISION_STEP);
        self.record_event(now, Event::CleaningUp);
        self.enter(Phase::Lifting, now);
    }

    pub fn limits(&self) -> MoveLimits {
        MoveLimits { max_fence: self.max_fence, own_job: self.own_job.clone() }
    }

    fn enter(&mut self, phase: Phase, now: Timestamp) {
        self.phase = phase;
        self.since = now;
        self.transient.attempts = 0;
        self.transient.may_write = false;
        self.revision += 1;
    }

    fn record_event(&mut self, at: Timestamp, event: Event) {
        self.log.push(LogEntry { at, event });
        let excess = self.log.len().saturating_sub(MAX_LOG_ENTRIES);
        self.log.drain(..excess);
        self.dropped_log_lines += excess;
        self.revision += 1;
    }

    /// Records why the run ends. The first reason is kept, except that a halt replaces a requested stop.
    fn end(&mut self, outcome: Outcome, why: Reason) {
        let replaces_ending = |ending: &Ending| ending.outcome == Outcome::Stopped && outcome == Outcome::Halted;
        if self.ending.as_ref().is_none_or(replaces_ending) {
            self.ending = Some(Ending { outcome, why });
        }
        self.revision += 1;
    }

    /// Ends the run because of a failure that pausing for an operator would not help with.
    fn halt(&mut self, why: Reason, now: Timestamp) {
        self.end(Outcome::Halted, why);
        self.leave_phase(now);
    }

    fn set_current_stage(&mut self, stage: Stage) {
        if let Some(record) = self.moves.get_mut(self.current) {
            record.stage = stage;
        }
    }
}
