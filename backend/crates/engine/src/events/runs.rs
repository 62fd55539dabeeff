//! The events of runs and maintenances.

use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_shared::ids::RunId;
use plimsoll_shared::time::Timestamp;

use super::Found;
use crate::history::event::Detail;
use crate::history::moment::ReportedStage;
use crate::maintenance::Maintenance;
use crate::run::Run;
use crate::state::RegionState;

/// More than Nomad keeps journals and records of, so that none of those is ever taken for new.
const MAX_STAGES_KEPT: usize = 100;
/// Journals are read a moment after the cluster, so a change that is older than this happened unrecorded.
const MAX_DELAY: Duration = Duration::from_secs(10);

/// What the events need of a run or a maintenance.
struct Progress<'a> {
    id: &'a RunId,
    started: (Timestamp, Detail),
    paused: Option<Detail>,
    resumed: Detail,
    ended: Option<(Timestamp, Detail)>,
}

pub(super) fn find(
    state: &RegionState,
    known_until: Timestamp,
    stages: &mut OrdMap<RunId, ReportedStage>,
    found: &mut Found,
) {
    let is_open = |id: &RunId| stages.get(id) != Some(&ReportedStage::Ended);
    let maintenances = state.maintenances.values().filter(|each| is_open(&each.id)).map(|each| of_maintenance(each));
    let runs = state.runs.values().filter(|run| is_open(&run.id)).map(|run| of_run(run));
    for Progress { id, started, paused, resumed, ended } in maintenances.chain(runs).collect_vec() {
        let stage = match (&ended, &paused) {
            (Some(_), _) => ReportedStage::Ended,
            (None, Some(_)) => ReportedStage::Paused,
            (None, None) => ReportedStage::Running,
        };
        let reported = stages.get(id).copied();
        if reported == Some(stage) {
            continue;
        }
        stages.insert(id.clone(), stage);
        if reported.is_none() && ended.as_ref().is_some_and(|(at, _)| *at < known_until) {
            continue;
        }
        let change = match reported {
            Some(ReportedStage::Paused) if stage == ReportedStage::Running => Some(resumed),
            _ => paused,
        };
        let change = ended.or(change.map(|detail| (state.now, detail)));
        for (at, detail) in reported.is_none().then_some(started).into_iter().chain(change) {
            found.push(None, None, detail);
            if let Some(event) = found.events.last_mut() {
                event.is_exact &= state.now.since(at) <= MAX_DELAY;
            }
        }
    }
    // IDs start with the time, so the first is the oldest.
    while let Some((oldest, _)) = stages.get_min().filter(|_| stages.len() > MAX_STAGES_KEPT) {
        stages.remove(&oldest.clone());
    }
}

fn of_run(run: &Run) -> Progress<'_> {
    let id = || run.id.clone();
    let pause = run.pause.as_ref().filter(|_| run.is_paused());
    let ending = run.ending.clone().filter(|_| run.is_over());
    Progress {
        id: &run.id,
        started: (run.started_at, Detail::RunStarted { id: id(), by: run.owner.clone(), moves: run.moves.len() }),
        paused: pause.map(|pause| Detail::RunPaused { id: id(), why: pause.why.clone() }),
        resumed: Detail::RunResumed { id: id() },
        ended: ending
            .map(|ending| (run.since, Detail::RunEnded { id: id(), outcome: ending.outcome, why: ending.why })),
    }
}

fn of_maintenance(maintenance: &Maintenance) -> Progress<'_> {
    let Maintenance { id, owner, started_at, request, done, pause, stopped_by, ending, .. } = maintenance;
    let nodes = request.nodes.len();
    let started = Detail::MaintenanceStarted { id: id.clone(), by: owner.clone(), kind: request.options.kind, nodes };
    let ended = Detail::MaintenanceEnded { id: id.clone(), done: done.len(), nodes, stopped_by: stopped_by.clone() };
    Progress {
        id,
        started: (*started_at, started),
        paused: pause.clone().map(|pause| Detail::MaintenancePaused { id: id.clone(), pause }),
        resumed: Detail::MaintenanceResumed { id: id.clone() },
        ended: ending.as_ref().map(|ending| (ending.at, ended)),
    }
}
