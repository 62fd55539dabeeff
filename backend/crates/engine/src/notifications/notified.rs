//! Stored format: what one webhook has been told about one region.

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_shared::ids::RunId;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Batch, Change, Milestone, Problem};

const FORMAT: u32 = 1;
/// A problem that comes back within this time of its end counts as flapping.
const FLAPPING_WINDOW: Duration = Duration::from_mins(30);
/// More than Nomad keeps journals and records of.
const MAX_MILESTONES: usize = 100;
/// With the milestones, this fits into the 64 KiB of a Variable.
const MAX_SHARED_PROBLEM_BYTES: usize = 48_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Notified {
    /// When the webhook was first used.
    pub(super) began_at: Timestamp,
    updated_at: Timestamp,
    pub(super) problems: BTreeMap<Problem, Entry>,
    /// The first problem that did not fit into the Variable. Those that sort after it are missing too.
    pub(super) cut_at: Option<Problem>,
    /// The last milestone of each run and maintenance.
    milestones: BTreeMap<RunId, Milestone>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    pub since: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    pub repeats: u32,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    began_at: Timestamp,
    updated_at: Timestamp,
    problems: Vec<(Problem, Entry)>,
    cut_at: Option<Problem>,
    milestones: BTreeMap<RunId, Milestone>,
}

impl Notified {
    pub fn new(now: Timestamp) -> Self {
        Self {
            began_at: now,
            updated_at: Timestamp::default(),
            problems: BTreeMap::new(),
            cut_at: None,
            milestones: BTreeMap::new(),
        }
    }

    /// `None` if the text is damaged, or from a newer release.
    pub fn parse(text: &str) -> Option<Self> {
        let Stored { format, began_at, updated_at, problems, cut_at, milestones } = serde_json::from_str(text).ok()?;
        let problems = problems.into_iter().collect();
        (format == FORMAT).then_some(Self { began_at, updated_at, problems, cut_at, milestones })
    }

    /// All of the record, for this process's own file.
    pub fn to_json(&self) -> String {
        self.json_with(self.problems.clone().into_iter().collect(), self.cut_at.clone())
    }

    /// The record for other processes. Whether Nomad can be reached is each one's own affair.
    pub fn to_shared_json(&self) -> String {
        let mut kept = Vec::new();
        let mut bytes = 0;
        for (problem, entry) in self.problems.iter().filter(|(problem, _)| **problem != Problem::NomadUnreachable) {
            bytes += serde_json::to_string(&(problem, entry)).map_or(0, |json| json.len() + 1);
            if bytes > MAX_SHARED_PROBLEM_BYTES {
                return self.json_with(kept, Some(problem.clone()));
            }
            kept.push((problem.clone(), *entry));
        }
        self.json_with(kept, self.cut_at.clone())
    }

    fn json_with(&self, problems: Vec<(Problem, Entry)>, cut_at: Option<Problem>) -> String {
        let Self { began_at, updated_at, .. } = *self;
        let stored =
            Stored { format: FORMAT, began_at, updated_at, problems, cut_at, milestones: self.milestones.clone() };
        serde_json::to_string(&stored).unwrap_or_default()
    }

    /// Takes in what other processes have told the webhook.
    pub fn merge(&mut self, shared: Self) {
        if shared.updated_at > self.updated_at {
            self.problems.retain(|problem, _| *problem == Problem::NomadUnreachable);
            self.problems.extend(shared.problems);
            self.updated_at = shared.updated_at;
            self.cut_at = shared.cut_at;
        }
        self.began_at = self.began_at.min(shared.began_at);
        shared.milestones.into_iter().for_each(|(id, milestone)| self.record_milestone(id, milestone));
    }

    pub fn record(&mut self, batch: &Batch, now: Timestamp) {
        let (changes, ended_at) = match batch {
            Batch::Milestone(id, milestone) => return self.record_milestone(id.clone(), *milestone),
            Batch::Began(changes) => (changes, None),
            Batch::Ended(changes) => (changes, Some(now)),
        };
        for Change { problem, since, repeats, .. } in changes {
            self.problems.insert(problem.clone(), Entry { since: *since, ended_at, repeats: *repeats });
            if *problem != Problem::NomadUnreachable {
                // It must grow even if the clock of the last writer was ahead.
                self.updated_at = now.max(self.updated_at + Duration::from_millis(1));
            }
        }
        self.problems.retain(|_, entry| entry.ended_at.is_none_or(|at| now.since(at) < FLAPPING_WINDOW));
    }

    fn record_milestone(&mut self, id: RunId, milestone: Milestone) {
        if !self.has_milestone(&id, milestone) {
            self.milestones.insert(id, milestone);
        }
        // IDs start with the time, so the first is the oldest.
        if self.milestones.len() > MAX_MILESTONES {
            self.milestones.pop_first();
        }
    }

    /// Whether this milestone has been sent, or a later one.
    pub(super) fn has_milestone(&self, id: &RunId, milestone: Milestone) -> bool {
        self.milestones.get(id).is_some_and(|last| last.is_at_or_after(milestone))
    }

    pub(super) fn open_problems(&self) -> impl Iterator<Item = (&Problem, &Entry)> {
        self.problems.iter().filter(|(_, entry)| entry.ended_at.is_none())
    }

    /// How often a problem that is present has come back, with this time. `None` if it has been sent.
    pub(super) fn repeats_if_new(&self, problem: &Problem, now: Timestamp) -> Option<u32> {
        let Some(entry) = self.problems.get(problem) else { return Some(0) };
        entry.ended_at.map(|at| if now.since(at) < FLAPPING_WINDOW { entry.repeats.saturating_add(1) } else { 0 })
    }
}
