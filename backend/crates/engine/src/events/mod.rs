//! Finds the events between one recorded moment and the region's next state.

mod findings;
mod gap_endings;
mod gap_tracker;
mod gaps;
mod jobs;
mod nodes;
mod runs;

use std::collections::BTreeMap;
use std::time::Duration;

use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::balance::imbalance_by_pool;
use plimsoll_cluster::model::{Cluster, SchedulerConfiguration};
use plimsoll_shared::domain::{CoverageState, Setting, SettingEdit, TimelineValues};
use plimsoll_shared::ids::JobKey;
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

pub(crate) use self::gap_tracker::GapTracker;
pub use self::gaps::ARRIVAL_WINDOW;
use crate::history::event::{Detail, Event};
use crate::history::moment::{FindingKey, Moment};
use crate::plan::MoveLimits;
use crate::state::RegionState;

/// A problem that can come and go within seconds is over only when it has stayed away this long.
const SETTLE_TIME: Duration = Duration::from_secs(60);
/// Findings need a pass over every allocation, so they are checked this often for each node.
const PER_NODE_FINDINGS_INTERVAL: Duration = Duration::from_millis(60);
const MIN_FINDINGS_INTERVAL: Duration = Duration::from_secs(3);
/// If the cluster has not changed, only the end of a grace period can change a finding.
const IDLE_FINDINGS_FACTOR: u32 = 10;

/// Follows the states of one region.
pub struct EventDetector {
    last: Option<Moment>,
    limits: MoveLimits,
    /// When the last moment was recorded, or else the first state was seen. A run that ended before has no new events.
    known_until: Option<Timestamp>,
    findings_checked_at: Option<Timestamp>,
    has_changed_since_findings: bool,
    /// The reported findings that have gone, and since when.
    absent_findings: BTreeMap<FindingKey, Timestamp>,
}

/// Collects the events that are found at one time.
struct Found {
    at: Timestamp,
    is_exact: bool,
    events: Vec<Event>,
}

impl Found {
    fn push(&mut self, job: Option<&JobKey>, node: Option<&str>, detail: Detail) {
        let Self { at, is_exact, .. } = *self;
        self.events.push(Event { at, is_exact, job: job.cloned(), node: node.map(str::to_owned), detail });
    }
}

impl EventDetector {
    /// `last` is the latest moment that was recorded, with its time.
    pub fn new(last: Option<(Moment, Timestamp)>, limits: MoveLimits) -> Self {
        let (last, known_until) = last.unzip();
        Self {
            last,
            limits,
            known_until,
            findings_checked_at: None,
            has_changed_since_findings: false,
            absent_findings: BTreeMap::new(),
        }
    }

    /// Returns the state's moment, and the events since the last one, causes first. `is_continuous` means that no time
    /// has gone unrecorded between the two.
    pub fn advance(&mut self, state: &RegionState, analysis: &Analysis, is_continuous: bool) -> (&Moment, Vec<Event>) {
        let mut found = Found { at: state.now, is_exact: is_continuous, events: Vec::new() };
        let known_until = *self.known_until.get_or_insert(state.now);
        let new = analysis.cluster();
        let (old, mut reported) = self.last.take().map(|last| (last.analysis, last.reported)).unzip();
        let reported = reported.get_or_insert_default();
        // The first state has no changes. Its nodes and jobs were there before.
        let old = old.as_ref().map_or(new, Analysis::cluster);

        runs::find(state, known_until, &mut reported.stages, &mut found);
        if let Some(change) = scheduler_change(old, new) {
            found.push(None, None, change);
        }
        nodes::find(state, old, new, &mut found);
        jobs::find(old, new, &mut found);
        gaps::find(state, old, analysis, &mut reported.gaps, &mut found);
        self.has_changed_since_findings |= old != new;
        if !is_continuous || self.are_findings_due(new, state.now) {
            findings::find(
                state,
                analysis,
                &self.limits,
                &mut reported.findings,
                &mut self.absent_findings,
                &mut found,
            );
            self.findings_checked_at = Some(state.now);
            self.has_changed_since_findings = false;
        }

        let moment = Moment {
            analysis: analysis.clone(),
            gap_history: state.gap_history.clone(),
            evidence: state.evidence.clone(),
            runs: state.runs.clone(),
            maintenances: state.maintenances.clone(),
            leftover_pins: state.leftover_pins.clone(),
            reported: std::mem::take(reported),
        };
        (self.last.insert(moment), found.events)
    }

    fn are_findings_due(&self, cluster: &Cluster, now: Timestamp) -> bool {
        let interval = MIN_FINDINGS_INTERVAL.max(PER_NODE_FINDINGS_INTERVAL * cluster.nodes.len() as u32);
        let factor = if self.has_changed_since_findings { 1 } else { IDLE_FINDINGS_FACTOR };
        self.findings_checked_at.is_none_or(|at| now.since(at) >= interval * factor)
    }
}

fn scheduler_change(old: &Cluster, new: &Cluster) -> Option<Detail> {
    let (before, after): (SchedulerConfiguration, _) = old.region_info.scheduler.zip(new.region_info.scheduler)?;
    let changed = Setting::all().filter(|setting| before.value(*setting) != after.value(*setting));
    let edit = |setting| SettingEdit { setting, from: before.value(setting).into(), to: after.value(setting).into() };
    let edits: Vec<_> = changed.map(edit).collect();
    let is_paused = (before.paused != after.paused).then_some(after.paused);
    (!edits.is_empty() || is_paused.is_some()).then_some(Detail::SchedulerChanged { edits, is_paused })
}

/// The values of the timeline. `None` if the cluster could be read only in part.
pub fn timeline_values(analysis: &Analysis) -> Option<TimelineValues> {
    let count = |state| analysis.system_jobs().map(|(_, coverage)| coverage.count(state)).sum::<usize>();
    analysis.cluster().is_complete().then(|| TimelineValues {
        imbalance: text::rounded_percent(imbalance_by_pool(analysis).into_values().fold(0.0, f64::max)) as u32,
        covered: count(CoverageState::Covered),
        expected: count(CoverageState::Covered) + count(CoverageState::Missing),
    })
}
