//! The moments of a run or a maintenance that a webhook is told of.

use std::time::Duration;

use plimsoll_shared::ids::RunId;
use plimsoll_shared::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::maintenance::{Event, Maintenance, RUN_ID_SUFFIX};
use crate::run::{PauseReason, Run};
use crate::state::RegionState;

/// An ending that no process could report within this time is no news.
const MAX_ENDING_AGE: Duration = Duration::from_hours(1);

/// Stored format. The value of a pause tells it from an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Milestone {
    RunPaused(u64),
    RunEnded,
    MaintenancePaused(Timestamp),
    /// No process is driving the maintenance.
    MaintenanceAbandoned(Timestamp),
    MaintenanceEnded,
}

impl Milestone {
    /// Compares two milestones of the same run or maintenance.
    pub(super) fn is_at_or_after(self, other: Self) -> bool {
        let position = |milestone| match milestone {
            Self::RunPaused(number) => number,
            Self::MaintenancePaused(at) | Self::MaintenanceAbandoned(at) => at.millis_since(Timestamp::default()),
            Self::RunEnded | Self::MaintenanceEnded => u64::MAX,
        };
        position(self) >= position(other)
    }
}

/// Where each run and maintenance stands. Endings before `not_before` are left out.
pub(super) fn current_milestones(
    state: &RegionState,
    not_before: Timestamp,
) -> impl Iterator<Item = (&RunId, Milestone)> {
    let is_news = move |at: Timestamp| at >= not_before && state.now.since(at) < MAX_ENDING_AGE;
    let runs = state.runs.values().filter_map(move |run| Some((&run.id, of_run(run, is_news)?)));
    let maintenances = state.maintenances.values();
    runs.chain(maintenances.filter_map(move |each| Some((&each.id, of_maintenance(each, state.now, is_news)?))))
}

fn of_run(run: &Run, is_news: impl Fn(Timestamp) -> bool) -> Option<Milestone> {
    if run.is_over() {
        // A maintenance makes a run for each node, and pauses if one goes wrong.
        let is_part_of_maintenance = run.id.as_str().ends_with(RUN_ID_SUFFIX);
        return (is_news(run.since) && !is_part_of_maintenance).then_some(Milestone::RunEnded);
    }
    // Whoever goes step by step is watching.
    let pause = run.pause.as_ref().filter(|pause| run.is_paused() && pause.cause != PauseReason::Step)?;
    Some(Milestone::RunPaused(pause.number))
}

fn of_maintenance(maintenance: &Maintenance, now: Timestamp, is_news: impl Fn(Timestamp) -> bool) -> Option<Milestone> {
    let last_time = |is_wanted: fn(&Event) -> bool| {
        maintenance.log.iter().rfind(|entry| is_wanted(&entry.event)).map_or(maintenance.started_at, |entry| entry.at)
    };
    let is_pause = |event: &Event| matches!(event, Event::Pausing { .. } | Event::Paused { .. });
    match &maintenance.ending {
        Some(ending) => is_news(ending.at).then_some(Milestone::MaintenanceEnded),
        None if maintenance.pause.is_some() => Some(Milestone::MaintenancePaused(last_time(is_pause))),
        None => (!maintenance.is_driven(now)).then(|| Milestone::MaintenanceAbandoned(last_time(|_| true))),
    }
}
