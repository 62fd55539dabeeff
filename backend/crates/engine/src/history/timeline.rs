//! Records imbalance, coverage and node events over the last day. The record is in memory only and has a bounded
//! size: at most one point every ten seconds, and a fixed number of marks.

use std::time::Duration;

use imbl::Vector;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::balance::imbalance_by_pool;
use plimsoll_cluster::model::{Cluster, NodeTransition};
use plimsoll_shared::domain::{CoverageState, TimelineMarkKind, TimelinePoint, TimelineValues};
use plimsoll_shared::text;
use plimsoll_shared::time::Timestamp;

pub const MAX_AGE: Duration = Duration::from_secs(24 * 3_600);
const RESOLUTION_MILLIS: i64 = 10_000;
pub const MAX_MARKS: usize = 1_000;
/// How many node names one mark keeps.
pub const MAX_NAMES_PER_MARK: usize = 3;

/// The recorded points and marks, each oldest first.
#[derive(Clone, Debug, Default)]
pub struct TimelineBuffer {
    pub started_at: Option<Timestamp>,
    /// The measured values. Each point applies until the next one.
    pub points: Vector<TimelinePoint>,
    pub marks: Vector<NodeMark>,
    /// Set once older marks have been dropped to stay within [`MAX_MARKS`].
    pub marks_complete_since: Option<Timestamp>,
}

/// One kind of event that happened to one or more nodes within a few seconds.
#[derive(Clone, Debug)]
pub struct NodeMark {
    pub at: Timestamp,
    pub kind: TimelineMarkKind,
    pub names: Vec<String>,
    pub count: usize,
}

impl TimelineBuffer {
    /// Records the current values. Pass `None` while Nomad is unreachable, which leaves a break in the lines.
    pub fn record_point(&mut self, analysis: Option<&Analysis>, now: Timestamp) {
        let level = analysis.filter(|analysis| analysis.cluster().is_complete()).map(measure_values);
        self.started_at = self.started_at.or(analysis.map(|_| now));
        let at = self.points.last().map_or(now, |last| last.at.max(now));
        if self.started_at.is_some() && self.points.last().is_none_or(|last| last.level != level) {
            // Never replace the first point, so that a change just after the start is visible.
            if self.points.len() > 1 && self.points.last().is_some_and(|last| is_same_interval(last.at, at)) {
                self.points.pop_back();
            }
            self.points.push_back(TimelinePoint { at, level });
        }
        while self.points.get(1).is_some_and(|second| now.since(second.at) >= MAX_AGE) {
            self.points.pop_front();
        }
        while self.marks.front().is_some_and(|first| now.since(first.at) >= MAX_AGE) {
            self.marks.pop_front();
        }
    }

    /// Records the node events that are in `new` but not in `old`. Does nothing before the first point is recorded.
    pub fn record_node_events(&mut self, old: &Cluster, new: &Cluster, now: Timestamp) {
        let Some(started_at) = self.started_at else { return };
        let changed = new.changed_nodes(old).filter_map(|(before, after)| Some((before, after?)));
        let events = changed.flat_map(|(before, node)| {
            let new_events =
                node.events.iter().filter(move |event| before.is_none_or(|before| !before.events.contains(event)));
            let marks = new_events.filter_map(|event| match event.transition()? {
                NodeTransition::DrainStarted => Some((event.at, TimelineMarkKind::Drain)),
                NodeTransition::WentDown => Some((event.at, TimelineMarkKind::Down)),
                NodeTransition::Joined => Some((event.at, TimelineMarkKind::Join)),
                _ => None,
            });
            marks.map(|(at, kind)| (at.min(now).max(started_at), kind, &node.name))
        });
        for (at, kind, name) in events.sorted() {
            let recent = self.marks.iter_mut().rev().take_while(|mark| is_same_interval(mark.at, at));
            match recent.into_iter().find(|mark| mark.kind == kind) {
                Some(mark) => {
                    mark.count += 1;
                    if mark.names.len() < MAX_NAMES_PER_MARK {
                        mark.names.push(name.clone());
                    }
                }
                None => self.marks.push_back(NodeMark { at, kind, names: vec![name.clone()], count: 1 }),
            }
            if self.marks.len() > MAX_MARKS {
                self.marks.pop_front();
                self.marks_complete_since = self.marks.front().map(|first| first.at);
            }
        }
    }
}

fn is_same_interval(one: Timestamp, other: Timestamp) -> bool {
    one.0 / RESOLUTION_MILLIS == other.0 / RESOLUTION_MILLIS
}

fn measure_values(analysis: &Analysis) -> TimelineValues {
    let count = |state| analysis.system_jobs().map(|(_, coverage)| coverage.count(state)).sum::<usize>();
    let imbalance = text::rounded_percent(imbalance_by_pool(analysis).into_values().fold(0.0, f64::max)) as u32;
    TimelineValues {
        imbalance,
        covered: count(CoverageState::Covered),
        expected: count(CoverageState::Covered) + count(CoverageState::Missing),
    }
}
