//! Watches problems come and go, and decides when a message is due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use plimsoll_shared::domain::SyncStatus;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::time::Timestamp;

use super::milestone::current_milestones;
use super::problem::present_problems;
use super::{Batch, Change, Milestone, Notified, Problem};
use crate::events::GapTracker;
use crate::history::event::{Detail, Event};
use crate::state::RegionState;

/// However much keeps changing, a message waits no longer than this.
const MAX_GATHERING_TIME: Duration = Duration::from_secs(90);
/// How long a problem must stay away before it is over, by how often it has come back.
const TIME_TO_END: [Duration; 4] =
    [Duration::ZERO, Duration::from_mins(1), Duration::from_mins(5), Duration::from_mins(15)];
/// Longer than it takes another server to take over a maintenance.
const ABANDONED_GRACE_PERIOD: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Tracker {
    gaps: GapTracker,
    present: BTreeSet<Problem>,
    /// When each problem was first and last seen.
    seen: BTreeMap<Problem, (Timestamp, Timestamp)>,
    /// Since when each problem that the webhook knows as open has been over.
    over: BTreeMap<Problem, Timestamp>,
    /// Since when each maintenance has had no process.
    abandoned: BTreeMap<RunId, Timestamp>,
}

impl Tracker {
    pub fn observe(&mut self, state: &RegionState, notified: &mut Notified) {
        let now = state.now;
        let analysis = state.analysis.as_ref().filter(|_| state.sync_status.is_current());
        let Some(analysis) = analysis else {
            let is_unreachable = matches!(state.sync_status, SyncStatus::Unreachable { .. });
            self.set_present(is_unreachable.then_some(Problem::NomadUnreachable).into_iter().collect(), now);
            self.gaps.interrupt();
            self.over.clear();
            self.abandoned.clear();
            return;
        };
        let cluster = analysis.cluster();
        for (problem, entry) in notified.open_problems() {
            if let Problem::Gap(job, node) = problem {
                self.gaps.take_over(cluster, job, node, entry.since);
            }
        }
        self.gaps.advance(state, analysis);
        self.set_present(present_problems(state, cluster, &self.gaps), now);

        // What did not fit into the shared record was sent all the same.
        if let Some(first) = notified.cut_at.take() {
            let sent = self.present.range(first..).filter_map(|problem| self.beginning(problem, notified, now));
            notified.record(&Batch::Began(sent.collect()), now);
        }

        let open = notified.open_problems().map(|(problem, _)| problem);
        let over =
            open.filter(|problem| !self.present.contains(problem) && problem.is_over(state, cluster, &self.gaps));
        self.over = keep_times(&self.over, over, now);
        self.seen.retain(|problem, _| !self.over.contains_key(problem));
        let unfinished = state.unfinished_maintenances();
        let abandoned = unfinished.filter(|maintenance| !maintenance.is_driven(now)).map(|maintenance| &maintenance.id);
        self.abandoned = keep_times(&self.abandoned, abandoned, now);
    }

    fn set_present(&mut self, present: BTreeSet<Problem>, now: Timestamp) {
        for problem in &present {
            self.seen.entry(problem.clone()).or_insert((now, now)).1 = now;
        }
        self.seen.retain(|problem, (_, last)| now.since(*last) <= problem.max_absence());
        self.present = present;
    }

    /// The message that says that Nomad is unreachable, or no longer is, if one is due.
    pub fn due_about_nomad(&self, notified: &Notified, now: Timestamp) -> Option<Batch> {
        self.due_about_problems(notified, now, |problem| *problem == Problem::NomadUnreachable)
    }

    /// The next of the other messages, if one is due.
    pub fn due(&self, state: &RegionState, notified: &Notified) -> Option<Batch> {
        let is_due = |(id, milestone): &(&RunId, Milestone)| {
            let has_lasted = !matches!(milestone, Milestone::MaintenanceAbandoned(_))
                || self.abandoned.get(*id).is_some_and(|since| state.now.since(*since) >= ABANDONED_GRACE_PERIOD);
            has_lasted && !notified.has_milestone(id, *milestone)
        };
        let milestone = current_milestones(state, notified.began_at).find(is_due);
        let milestone = milestone.map(|(id, milestone)| Batch::Milestone(id.clone(), milestone));
        milestone
            .or_else(|| self.due_about_problems(notified, state.now, |problem| *problem != Problem::NomadUnreachable))
    }

    fn due_about_problems(
        &self,
        notified: &Notified,
        now: Timestamp,
        is_wanted: fn(&Problem) -> bool,
    ) -> Option<Batch> {
        let began = self.present.iter().filter(|problem| is_wanted(problem)).filter_map(|problem| {
            let change = self.beginning(problem, notified, now)?;
            Some((change.at + problem.grace_period(), change))
        });
        let ended =
            notified.open_problems().filter(|(problem, _)| is_wanted(problem)).filter_map(|(problem, entry)| {
                let at = *self.over.get(problem)?;
                let mut gap_event = self.gap_event(problem);
                // A job that is first seen running after a restart or an outage may be in a crash loop.
                let is_unproven = gap_event.as_ref().is_some_and(|event| !event.is_exact);
                let step = (entry.repeats as usize).max(is_unproven.into());
                let time_to_end = TIME_TO_END[step.min(TIME_TO_END.len() - 1)];
                // The gap may have opened before this process started.
                if let Some(Event { detail: Detail::GapClosed { since, .. }, .. }) = &mut gap_event {
                    *since = entry.since.min(*since);
                }
                Some((
                    at + time_to_end,
                    Change { problem: problem.clone(), at, since: entry.since, repeats: entry.repeats, gap_event },
                ))
            });
        gather(began, now).map(Batch::Began).or_else(|| gather(ended, now).map(Batch::Ended))
    }

    /// `None` if the webhook knows of the problem.
    fn beginning(&self, problem: &Problem, notified: &Notified, now: Timestamp) -> Option<Change> {
        let repeats = notified.repeats_if_new(problem, now)?;
        let (at, _) = *self.seen.get(problem)?;
        let gap_event = self.gap_event(problem);
        let since = match gap_event.as_ref().map(|event| &event.detail) {
            Some(Detail::GapOpened { since, .. }) => *since,
            _ => at,
        };
        Some(Change { problem: problem.clone(), at, since, repeats, gap_event })
    }

    fn gap_event(&self, problem: &Problem) -> Option<Event> {
        self.gaps.event(problem.job()?, problem.node()?).cloned()
    }
}

/// Each change comes with the time from which it counts. Returns those that count, once no more have come for a while.
fn gather(changes: impl Iterator<Item = (Timestamp, Change)>, now: Timestamp) -> Option<Vec<Change>> {
    let counting: Vec<_> = changes.filter(|(from, _)| *from <= now).collect();
    let oldest = counting.iter().map(|(from, _)| *from).min()?;
    let is_quiet = counting.iter().all(|(from, change)| now.since(*from) >= change.problem.quiet_period());
    (is_quiet || now.since(oldest) >= MAX_GATHERING_TIME)
        .then(|| counting.into_iter().map(|(_, change)| change).collect())
}

/// A time for each key: the one that it had, or else `now`.
fn keep_times<'a, K: Ord + Clone + 'a>(
    old: &BTreeMap<K, Timestamp>,
    keys: impl Iterator<Item = &'a K>,
    now: Timestamp,
) -> BTreeMap<K, Timestamp> {
    keys.map(|key| (key.clone(), old.get(key).copied().unwrap_or(now))).collect()
}
