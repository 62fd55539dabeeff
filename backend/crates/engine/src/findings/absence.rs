//! Works out from a node's events when it could not receive allocations: while it was ineligible, draining or down,
//! or before it joined. Each such period is an *absence*.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, JobKind, Node, NodeEvent, Passage, Stamp};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::time::Timestamp;

use crate::run::Run;

/// The longest delay between a node event and the placements that it causes.
const AFTERMATH: Duration = Duration::from_secs(5);

/// What the journals of runs have recorded and Nomad has not kept.
#[derive(Default)]
pub struct Records<'a> {
    /// Node events by node name. Nomad keeps only ten for a node, so a run saves those that its fences push out.
    events: HashMap<&'a str, Vec<&'a NodeEvent>>,
    moved: HashSet<&'a AllocId>,
}

/// Why a node was absent. If several kinds overlap, the one listed later is the better explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AbsenceKind {
    Ineligible,
    /// Its heartbeat stopped, as in a reboot.
    Down,
    Drained,
    /// The node had not joined the cluster yet.
    New,
}

/// One continuous period in which a node could not receive allocations. An index of zero means that Nomad gave none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Absence {
    pub kind: AbsenceKind,
    pub left: Stamp,
    pub back: Stamp,
    /// Whether Nomad recorded when the node returned. If not, `end.at` is only a time at which it was still absent.
    pub is_dated: bool,
}

const NEVER: Stamp = Stamp { index: 0, at: Timestamp(0) };

impl Absence {
    /// Whether the allocation was placed during this absence.
    pub fn spans(&self, alloc: &Alloc) -> bool {
        !self.left.follows(alloc) && self.back.follows(alloc)
    }

    /// Whether the allocation may replace one that this absence displaced. That includes placements just after a
    /// drain, because a cancelled drain has already marked some allocations for migration.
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

    /// The node's absences that have ended, oldest first.
    pub fn absences(&self, cluster: &Cluster, node: &Node) -> Vec<Absence> {
        // An earlier node may have had the same name.
        let saved = self.events.get(node.name.as_str()).into_iter().flatten().filter(|it| it.index > node.create_index);
        let events = saved.copied().chain(&node.events).sorted_by_key(|event| event.index).dedup().collect_vec();
        let registered = events.iter().find(|event| event.passage() == Some(Passage::Joined)).map(|event| event.at);
        let back = Stamp { index: node.create_index, at: registered.unwrap_or_default() };
        let mut absences = vec![Absence { kind: AbsenceKind::New, left: NEVER, back, is_dated: registered.is_some() }];

        // Nomad remembers a node's last drain even after it has dropped the events of that drain.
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

/// Adds the returns that have no event. After a completed drain, `nomad node drain -disable` makes the node eligible
/// without writing one.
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

/// Dates a node's return by an allocation of a system job, which Nomad places as soon as the node is back. Returns
/// `None` if the node's last event or a job update could have caused the placement instead.
fn return_marked_by(cluster: &Cluster, alloc: &Alloc, last_event: Timestamp) -> Option<Stamp> {
    let (job, at) = (cluster.jobs.get(&alloc.key)?, alloc.created_at?);
    let has_waited = job.kind == JobKind::System && job.submitted_at? < last_event && last_event + AFTERMATH < at;
    has_waited.then_some(Stamp { index: alloc.create_index, at })
}

/// Merges overlapping transitions into one absence. A node is often drained, rebooted and then made eligible.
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
            // A cancelled drain can leave its node ineligible, and so does a drain whose first event Nomad has dropped.
            // That absence lasts until now.
            (None, None) if passage == Passage::Opened => {
                let last = absences.last_mut().filter(|last| last.kind == AbsenceKind::Drained);
                last.into_iter().for_each(|last| (last.back, last.is_dated) = (now, is_dated));
            }
            (None, _) => {}
        }
    }
}
