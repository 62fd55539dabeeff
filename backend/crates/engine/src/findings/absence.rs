//! When a node last took no work, from its events.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, JobKind, Node, NodeEvent, Passage, Stamp};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::time::Timestamp;

use crate::run::Run;

/// How long after an event the placements that it causes may come.
const AFTERMATH: Duration = Duration::from_secs(5);

/// What the journals of runs know, and Nomad does not.
#[derive(Default)]
pub struct Records<'a> {
    /// The events that fences have pushed out, by the name of their node.
    events: HashMap<&'a str, Vec<&'a NodeEvent>>,
    moved: HashSet<&'a AllocId>,
}

/// Ordered by how much it explains.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AbsenceKind {
    Ineligible,
    /// Its heartbeat stopped, as in a reboot.
    Down,
    Drained,
    /// It had not joined yet.
    New,
}

/// One unbroken time out of service. An index of zero is one that Nomad did not give.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Absence {
    pub kind: AbsenceKind,
    pub left: Stamp,
    pub back: Stamp,
    /// Nomad has the time of its return. Otherwise `back.at` is only a time at which it was still away.
    pub is_dated: bool,
}

const NEVER: Stamp = Stamp { index: 0, at: Timestamp(0) };

impl Absence {
    /// The allocation was placed during it.
    pub fn spans(&self, alloc: &Alloc) -> bool {
        !self.left.follows(alloc) && self.back.follows(alloc)
    }

    /// Or just after a drain: one that is called off has marked some allocations already.
    pub fn may_have_displaced(&self, alloc: &Alloc) -> bool {
        let is_soon = alloc.created_at.is_some_and(|at| at < self.back.at + AFTERMATH);
        self.spans(alloc) || (self.kind == AbsenceKind::Drained && is_soon && !self.left.follows(alloc))
    }
}

impl<'a> Records<'a> {
    pub fn of(runs: &[&'a Run]) -> Self {
        let events = runs.iter().flat_map(|run| &run.saved_events).map(|(name, event)| (name.as_str(), event));
        let stopped = runs.iter().flat_map(|run| &run.moves).filter(|record| record.stop_index.is_some());
        Self { events: events.into_group_map(), moved: stopped.map(|record| &record.planned.alloc).collect() }
    }

    pub fn has_moved(&self, alloc: &Alloc) -> bool {
        self.moved.contains(&alloc.id)
    }

    /// Those that are over, oldest first.
    pub fn absences(&self, cluster: &Cluster, node: &Node) -> Vec<Absence> {
        // An earlier node may have had the same name.
        let saved = self.events.get(node.name.as_str()).into_iter().flatten().filter(|it| it.index > node.create_index);
        let events = saved.copied().chain(&node.events).sorted_by_key(|event| event.index).dedup().collect_vec();
        let registered = events.iter().find(|event| event.passage() == Some(Passage::Joined)).map(|event| event.at);
        let back = Stamp { index: node.create_index, at: registered.unwrap_or_default() };
        let mut absences = vec![Absence { kind: AbsenceKind::New, left: NEVER, back, is_dated: registered.is_some() }];

        // Nomad keeps a node's last drain even after its events have gone.
        let has_drain = events.iter().any(|event| event.passage() == Some(Passage::DrainBegun));
        absences.extend(node.last_drain.filter(|_| !has_drain).map(|[left, back]| Absence {
            kind: AbsenceKind::Drained,
            left: Stamp { index: 0, at: left },
            back: Stamp { index: 0, at: back },
            is_dated: false,
        }));
        let steps = events.iter().filter_map(|event| {
            Some(Step { passage: event.passage()?, stamp: Stamp { index: event.index, at: event.at }, is_dated: true })
        });
        let mut away = Away::default();
        for step in with_silent_returns(steps.collect(), cluster, node) {
            away.note(step, &mut absences);
        }
        absences
    }
}

#[derive(Clone, Copy)]
struct Step {
    passage: Passage,
    stamp: Stamp,
    is_dated: bool,
}

/// Once a drain is complete, `nomad node drain -disable` makes the node eligible, and writes no event.
fn with_silent_returns(mut steps: Vec<Step>, cluster: &Cluster, node: &Node) -> Vec<Step> {
    for done in steps.iter().positions(|step| step.passage == Passage::DrainDone).rev().collect_vec() {
        let is_heartbeat = |step: &&Step| matches!(step.passage, Passage::WentDown | Passage::CameUp);
        let next = steps[done + 1..].iter().find(|step| !is_heartbeat(step));
        let since = cluster.allocs_on(&node.id).filter(|alloc| alloc.create_index > steps[done].stamp.index);
        let arrivals = since.filter(|alloc| next.is_none_or(|next| next.stamp.follows(alloc)));
        let first = arrivals.min_by_key(|alloc| alloc.create_index);
        if first.is_none() && next.map_or(!node.eligible, |next| next.passage == Passage::Opened) {
            continue;
        }
        let still_away = |step: &&Step| first.is_none_or(|first| !step.stamp.follows(first));
        let last = done + steps[done + 1..].iter().take_while(is_heartbeat).take_while(still_away).count();
        let placed = first.and_then(|first| return_marked_by(cluster, first, steps[last].stamp.at));
        let stamp = placed.unwrap_or(steps[last].stamp);
        steps.insert(last + 1, Step { passage: Passage::Opened, stamp, is_dated: placed.is_some() });
    }
    steps
}

/// A system job is placed as soon as its node is back, unless the node's last event or an update placed it.
fn return_marked_by(cluster: &Cluster, alloc: &Alloc, last_event: Timestamp) -> Option<Stamp> {
    let (job, at) = (cluster.jobs.get(&alloc.key)?, alloc.created_at?);
    let has_waited = job.kind == JobKind::System && job.submitted_at? < last_event && last_event + AFTERMATH < at;
    has_waited.then_some(Stamp { index: alloc.create_index, at })
}

/// A node is often drained, rebooted and made eligible in turn. That is one absence.
#[derive(Default)]
struct Away {
    since: Option<(AbsenceKind, Stamp)>,
    closed: bool,
    down: bool,
}

impl Away {
    fn note(&mut self, Step { passage, stamp: now, is_dated }: Step, absences: &mut Vec<Absence>) {
        let kind = match passage {
            Passage::DrainBegun => Some(AbsenceKind::Drained),
            Passage::Closed => Some(AbsenceKind::Ineligible),
            Passage::WentDown => Some(AbsenceKind::Down),
            Passage::Opened | Passage::DrainCalledOff | Passage::CameUp => None,
            Passage::Joined | Passage::DrainChanged | Passage::DrainDone => return,
        };
        let is_heartbeat = matches!(passage, Passage::WentDown | Passage::CameUp);
        *(if is_heartbeat { &mut self.down } else { &mut self.closed }) = kind.is_some();
        match (kind, self.since) {
            (Some(kind), since) => self.since = Some(since.map_or((kind, now), |(held, left)| (held.max(kind), left))),
            (None, Some((kind, left))) if !self.closed && !self.down => {
                absences.push(Absence { kind, left, back: now, is_dated });
                self.since = None;
            }
            // A drain that is called off may leave its node ineligible, and one whose start is forgotten does.
            (None, None) if passage == Passage::Opened => {
                let last = absences.last_mut().filter(|last| last.kind == AbsenceKind::Drained);
                last.into_iter().for_each(|last| (last.back, last.is_dated) = (now, is_dated));
            }
            (None, _) => {}
        }
    }
}
