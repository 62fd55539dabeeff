//! Works out from a node's events when it could not receive allocations: while it was ineligible, draining or down,
//! or before it joined. Each such period is an *absence*.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Cluster, JobKind, Node, NodeEvent, NodeTransition, WriteIndex};
use plimsoll_shared::ids::AllocId;
use plimsoll_shared::time::Timestamp;

use crate::history::evidence::Evidence;
use crate::run::Run;

/// The longest delay between a node event and the placements that it causes.
const PLACEMENT_DELAY_LIMIT: Duration = Duration::from_secs(5);

/// What the history and the journals of runs have recorded, and Nomad has not kept.
pub struct SavedRecords<'a> {
    evidence: &'a Evidence,
    /// Node events by node name. Nomad keeps only ten for a node, so a run saves those that its fences push out.
    saved_events: HashMap<&'a str, Vec<&'a NodeEvent>>,
    moved_allocs: HashSet<&'a AllocId>,
}

/// Why a node was absent. If several kinds overlap, the one listed later is the better explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AbsenceKind {
    Ineligible,
    /// The node's heartbeat stopped, as in a reboot.
    Down,
    Drained,
    /// The node had not joined the cluster yet.
    New,
}

/// One continuous period in which a node could not receive allocations. An index of zero means that Nomad gave none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Absence {
    pub kind: AbsenceKind,
    pub start: WriteIndex,
    pub end: WriteIndex,
    /// Whether Nomad recorded when the node returned. If not, `end.at` is only a time at which it was still absent.
    pub has_exact_end: bool,
}

const BEFORE_ALL_WRITES: WriteIndex = WriteIndex { index: 0, at: Timestamp(0) };

impl Absence {
    /// Whether the allocation was placed during this absence.
    pub fn contains_placement_of(&self, alloc: &Alloc) -> bool {
        !self.start.is_after_placement_of(alloc) && self.end.is_after_placement_of(alloc)
    }

    /// Whether the allocation may replace one that this absence displaced. That includes placements just after a
    /// drain, because a cancelled drain has already marked some allocations for migration.
    pub fn may_have_displaced(&self, alloc: &Alloc) -> bool {
        let is_just_after = alloc.created_at.is_some_and(|at| at < self.end.at + PLACEMENT_DELAY_LIMIT);
        self.contains_placement_of(alloc)
            || (self.kind == AbsenceKind::Drained && is_just_after && !self.start.is_after_placement_of(alloc))
    }
}

impl<'a> SavedRecords<'a> {
    pub fn new(evidence: &'a Evidence, runs: &[&'a Run]) -> Self {
        let events = runs.iter().flat_map(|run| &run.saved_events).map(|(name, event)| (name.as_str(), event));
        let stopped = runs.iter().flat_map(|run| &run.moves).filter(|record| record.stop_index.is_some());
        Self {
            evidence,
            saved_events: events.into_group_map(),
            moved_allocs: stopped.map(|record| &record.planned.alloc).collect(),
        }
    }

    pub fn has_moved(&self, alloc: &Alloc) -> bool {
        self.moved_allocs.contains(&alloc.id)
    }

    /// Whether all of the node's events from this Raft index on are known.
    pub fn has_all_events_since(&self, node: &Node, index: u64) -> bool {
        node.has_all_events_since(index) || self.evidence.events_of(&node.id).any(|event| event.index <= index)
    }

    /// The node's absences that have ended, oldest first.
    pub fn absences(&self, cluster: &Cluster, node: &Node) -> Vec<Absence> {
        // An earlier node may have had the same name.
        let saved = self
            .saved_events
            .get(node.name.as_str())
            .into_iter()
            .flatten()
            .filter(|event| event.index > node.create_index);
        let events = saved.copied().chain(self.evidence.events_of(&node.id)).chain(&node.events);
        let events = events.sorted_by_key(|event| event.index).dedup().collect_vec();
        let registered =
            events.iter().find(|event| event.transition() == Some(NodeTransition::Joined)).map(|event| event.at);
        let end = WriteIndex { index: node.create_index, at: registered.unwrap_or_default() };
        let mut absences = vec![Absence {
            kind: AbsenceKind::New,
            start: BEFORE_ALL_WRITES,
            end,
            has_exact_end: registered.is_some(),
        }];

        // Nomad remembers a node's last drain even after it has dropped the events of that drain.
        let has_drain = events.iter().any(|event| event.transition() == Some(NodeTransition::DrainStarted));
        absences.extend(node.last_drain.filter(|_| !has_drain).map(|[start, end]| Absence {
            kind: AbsenceKind::Drained,
            start: WriteIndex { index: 0, at: start },
            end: WriteIndex { index: 0, at: end },
            has_exact_end: false,
        }));
        let steps = events.iter().filter_map(|event| {
            Some(TimedTransition {
                transition: event.transition()?,
                written: WriteIndex { index: event.index, at: event.at },
                has_exact_time: true,
            })
        });
        let mut tracker = AbsenceTracker::default();
        for step in with_unrecorded_returns(steps.collect(), cluster, node) {
            tracker.record(step, &mut absences);
        }
        absences
    }
}

#[derive(Clone, Copy)]
struct TimedTransition {
    transition: NodeTransition,
    written: WriteIndex,
    has_exact_time: bool,
}

/// Adds the returns that have no event. After a completed drain, `nomad node drain -disable` makes the node eligible
/// without writing one.
fn with_unrecorded_returns(mut steps: Vec<TimedTransition>, cluster: &Cluster, node: &Node) -> Vec<TimedTransition> {
    for drain_end in
        steps.iter().positions(|step| step.transition == NodeTransition::DrainCompleted).rev().collect_vec()
    {
        let is_heartbeat =
            |step: &&TimedTransition| matches!(step.transition, NodeTransition::WentDown | NodeTransition::CameUp);
        let next = steps[drain_end + 1..].iter().find(|step| !is_heartbeat(step));

        // An allocation placed between the drain and the next transition proves that the node was eligible again.
        let first_placed = cluster
            .allocs_on(&node.id)
            .filter(|alloc| alloc.create_index > steps[drain_end].written.index)
            .filter(|alloc| next.is_none_or(|next| next.written.is_after_placement_of(alloc)))
            .min_by_key(|alloc| alloc.create_index);
        let stayed_ineligible = next.map_or(!node.eligible, |next| next.transition == NodeTransition::MarkedEligible);
        if first_placed.is_none() && stayed_ineligible {
            continue;
        }

        // A reboot between the drain and that placement belongs to the same absence.
        let is_before_return =
            |step: &&TimedTransition| first_placed.is_none_or(|alloc| !step.written.is_after_placement_of(alloc));
        let last =
            drain_end + steps[drain_end + 1..].iter().take_while(is_heartbeat).take_while(is_before_return).count();
        let placed =
            first_placed.and_then(|alloc| return_time_from_system_alloc(cluster, alloc, steps[last].written.at));
        let written = placed.unwrap_or(steps[last].written);
        steps.insert(
            last + 1,
            TimedTransition { transition: NodeTransition::MarkedEligible, written, has_exact_time: placed.is_some() },
        );
    }
    steps
}

/// Dates a node's return by an allocation of a system job, which Nomad places as soon as the node is back. Returns
/// `None` if the node's last event or a job update could have caused the placement instead.
fn return_time_from_system_alloc(cluster: &Cluster, alloc: &Alloc, last_event: Timestamp) -> Option<WriteIndex> {
    let job = cluster.jobs.get(&alloc.key)?;
    let at = alloc.created_at?;
    let was_placed_on_return =
        job.kind == JobKind::System && job.submitted_at? < last_event && last_event + PLACEMENT_DELAY_LIMIT < at;
    was_placed_on_return.then_some(WriteIndex { index: alloc.create_index, at })
}

/// Merges overlapping transitions into one absence. A node is often drained, rebooted and then made eligible.
#[derive(Default)]
struct AbsenceTracker {
    current: Option<(AbsenceKind, WriteIndex)>,
    is_ineligible: bool,
    is_down: bool,
}

impl AbsenceTracker {
    fn record(&mut self, step: TimedTransition, absences: &mut Vec<Absence>) {
        let TimedTransition { transition, written: now, has_exact_time: has_exact_end } = step;
        let kind = match transition {
            NodeTransition::DrainStarted => Some(AbsenceKind::Drained),
            NodeTransition::MarkedIneligible => Some(AbsenceKind::Ineligible),
            NodeTransition::WentDown => Some(AbsenceKind::Down),
            NodeTransition::MarkedEligible | NodeTransition::DrainCancelled | NodeTransition::CameUp => None,
            NodeTransition::Joined | NodeTransition::DrainChanged | NodeTransition::DrainCompleted => return,
        };
        if matches!(transition, NodeTransition::WentDown | NodeTransition::CameUp) {
            self.is_down = kind.is_some();
        } else {
            self.is_ineligible = kind.is_some();
        }
        match (kind, self.current) {
            (Some(kind), None) => self.current = Some((kind, now)),
            (Some(kind), Some((earlier_kind, start))) => self.current = Some((earlier_kind.max(kind), start)),
            (None, Some((kind, start))) if !self.is_ineligible && !self.is_down => {
                absences.push(Absence { kind, start, end: now, has_exact_end });
                self.current = None;
            }
            // A cancelled drain can leave its node ineligible, and so does a drain whose first event Nomad has dropped.
            // That absence lasts until now.
            (None, None) if transition == NodeTransition::MarkedEligible => {
                if let Some(last) = absences.last_mut().filter(|last| last.kind == AbsenceKind::Drained) {
                    last.end = now;
                    last.has_exact_end = has_exact_end;
                }
            }
            (None, _) => {}
        }
    }
}
