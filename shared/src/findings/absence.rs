//! When a node last took no work, from its events.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use crate::model::{Alloc, Node, NodeEvent, Passage};
use crate::names::AllocId;
use crate::run::{Run, Stamp};
use crate::time::Timestamp;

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

impl Stamp {
    /// By Raft's order, if that is known: some of Nomad's times are cut to whole seconds.
    pub fn follows(self, alloc: &Alloc) -> bool {
        if self.index > 0 { alloc.create_index < self.index } else { alloc.created_at.is_some_and(|at| at < self.at) }
    }
}

impl Absence {
    /// The allocation was placed during it.
    pub fn spans(&self, alloc: &Alloc) -> bool {
        !self.left.follows(alloc) && self.back.follows(alloc)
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
    pub fn absences(&self, node: &Node) -> Vec<Absence> {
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
        let mut away = Away::default();
        for event in events {
            away.note(event, &mut absences);
        }
        absences
    }
}

/// A node is often drained, rebooted and made eligible in turn. That is one absence.
#[derive(Default)]
struct Away {
    since: Option<(AbsenceKind, Stamp)>,
    closed: bool,
    down: bool,
}

impl Away {
    fn note(&mut self, event: &NodeEvent, absences: &mut Vec<Absence>) {
        let now = Stamp { index: event.index, at: event.at };
        let kind = match event.passage() {
            Some(Passage::DrainBegun) => Some(AbsenceKind::Drained),
            Some(Passage::Closed) => Some(AbsenceKind::Ineligible),
            Some(Passage::WentDown) => Some(AbsenceKind::Down),
            Some(Passage::Opened | Passage::DrainCalledOff | Passage::CameUp) => None,
            Some(Passage::Joined) | None => return,
        };
        let is_heartbeat = matches!(event.passage(), Some(Passage::WentDown | Passage::CameUp));
        *(if is_heartbeat { &mut self.down } else { &mut self.closed }) = kind.is_some();
        match (kind, self.since) {
            (Some(kind), since) => self.since = Some(since.map_or((kind, now), |(held, left)| (held.max(kind), left))),
            (None, Some((kind, left))) if !self.closed && !self.down => {
                absences.push(Absence { kind, left, back: now, is_dated: true });
                self.since = None;
            }
            // A drain that is called off may leave its node ineligible, and one whose start is forgotten does.
            (None, None) if event.passage() == Some(Passage::Opened) => {
                let last = absences.last_mut().filter(|last| last.kind == AbsenceKind::Drained);
                last.into_iter().for_each(|last| (last.back, last.is_dated) = (now, true));
            }
            (None, _) => {}
        }
    }
}
