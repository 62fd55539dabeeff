//! Caches parts of a page between views, so that an update costs time in proportion to what changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Node};
use plimsoll_engine::plan::Options;
use plimsoll_engine::run::Run;
use plimsoll_engine::state::Situation;
use plimsoll_shared::api::{Cell, Cells, Finding, Remedy};
use plimsoll_shared::ids::{JobKey, NodeId, RunId};
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::Link;

use crate::{Audience, Presenter, view_again};

/// With at least this many nodes, a pass over every allocation is too slow to repeat after each change.
const LARGE: usize = 250;
/// A throttled value is recomputed after this long for each node, which keeps the cost to a few percent of one core.
const PACE: Duration = Duration::from_millis(2);
/// The shorter interval that applies when the set of blocked jobs has changed, since that may be an outage.
const URGENT_PACE: Duration = Duration::from_micros(250);
/// A value expires even if the cluster is unchanged, because its text may depend on the date.
const SHELF_LIFE: Duration = Duration::from_secs(60);

/// The reusable parts of one page's last view. Valid only while the planner options stay the same.
#[derive(Default)]
pub struct Recall {
    audience: Option<Audience>,
    cells: Option<(Analysis, Cells)>,
    tag_keys: Option<(Cluster, Vec<String>)>,
    findings: Option<Paced<Vec<Finding>>>,
    remedies: HashMap<(JobKey, NodeId), Paced<Option<Remedy>>>,
    due: Option<Timestamp>,
}

/// An expensive value, with the inputs that it was computed from.
struct Paced<T> {
    cluster: Cluster,
    runs: OrdMap<RunId, Arc<Run>>,
    at: Timestamp,
    was_complete: bool,
    value: T,
}

impl Recall {
    /// Builds a new cache by computing the view from scratch.
    pub fn afresh(situation: &Situation, audience: &Audience, link: &Link, planning: &Options) -> Self {
        let mut recall = Self::default();
        view_again(&mut recall, situation, audience, link, planning);
        recall
    }

    /// When to replace this cache with [`Self::rebuild`], because the last view reused a throttled value.
    pub fn due(&self) -> Option<Timestamp> {
        self.due
    }

    /// Drops what is too old, and everything if the audience has changed.
    pub(crate) fn for_view(self, audience: &Audience, now: Timestamp) -> Self {
        let mut kept = if self.audience.as_ref() == Some(audience) { self } else { Self::default() };
        kept.remedies.retain(|_, remedy| now.since(remedy.at) < 2 * SHELF_LIFE);
        Self { audience: Some(audience.clone()), due: None, ..kept }
    }
}

impl Presenter<'_> {
    /// A cell for every node. They are sorted by name, so that a cell keeps its position when its values change.
    pub fn cells(&self) -> Cells {
        let kept = self.recall.borrow_mut().cells.take();
        let cells = kept.and_then(|(old, cells)| self.cells_after(&old, cells));
        let cells =
            cells.unwrap_or_else(|| self.nodes_by_name().map(|it| self.cell(self.analysis, it)).collect_vec().into());
        self.recall.borrow_mut().cells = Some((self.analysis.clone(), cells.clone()));
        cells
    }

    /// Updates the cells of the changed nodes. Returns `None` if that would be no faster than rebuilding all cells.
    fn cells_after(&self, old: &Analysis, mut cells: Cells) -> Option<Cells> {
        let changed = self.analysis.nodes_changed_since(old);
        if old.cluster().facts != self.cluster().facts || changed.len() > 8 + cells.len() / 16 {
            return None;
        }
        for id in &changed {
            let [before, after] = [old, self.analysis].map(|analysis| analysis.cluster().nodes.get(id));
            let cells = Arc::make_mut(&mut cells);
            let place = |cells: &[_], node: &Node| place_of(cells, (&node.name, id));
            if let Some(node) = before {
                cells.remove(place(cells, node).ok()?);
            }
            if let Some(node) = after {
                cells.insert(place(cells, node).err()?, self.cell(self.analysis, node));
            }
        }
        Some(cells)
    }

    /// Returns the cached result of `list`, which must depend only on the keys of the nodes' meta and attributes.
    pub(crate) fn recalled_tag_keys(&self, list: impl FnOnce() -> Vec<String>) -> Vec<String> {
        let has_same_keys = |pair: (Option<&Arc<Node>>, Option<&Arc<Node>>)| {
            let (Some(old), Some(new)) = pair else { return false };
            old.meta.keys().eq(new.meta.keys()) && old.attributes.keys().eq(new.attributes.keys())
        };
        let kept = self.recall.borrow_mut().tag_keys.take();
        let keys =
            kept.filter(|(old, _)| self.cluster().changed_nodes(old).all(has_same_keys)).map_or_else(list, |it| it.1);
        self.recall.borrow_mut().tag_keys = Some((self.cluster().clone(), keys.clone()));
        keys
    }

    pub(crate) fn recalled_findings(&self, weigh: impl FnOnce() -> Vec<Finding>) -> Vec<Finding> {
        let last = self.recall.borrow_mut().findings.take();
        let paced = self.paced(last, weigh);
        self.recall.borrow_mut().findings.insert(paced).value.clone()
    }

    pub(crate) fn recalled_remedy(
        &self,
        gap: (JobKey, NodeId),
        search: impl FnOnce() -> Option<Remedy>,
    ) -> Option<Remedy> {
        let last = self.recall.borrow_mut().remedies.remove(&gap);
        let paced = self.paced(last, search);
        self.recall.borrow_mut().remedies.entry(gap).or_insert(paced).value.clone()
    }

    /// Reuses the last value if the cluster is unchanged, or is large enough to throttle. Always recomputes if the
    /// data's completeness or the region's configuration has changed.
    fn paced<T>(&self, last: Option<Paced<T>>, make: impl FnOnce() -> T) -> Paced<T> {
        let (cluster, runs, now) = (self.cluster(), &self.situation.runs, self.situation.now);
        let was_complete = self.is_complete();
        let is_of_use = |last: &Paced<T>| last.was_complete == was_complete && last.cluster.facts == cluster.facts;
        if let Some(last) = last.filter(|last| last.at <= now && is_of_use(last)) {
            let is_current = last.cluster == *cluster && last.runs.ptr_eq(runs);
            let is_large = cluster.nodes.len() >= LARGE;
            let blocks_the_same = blocked(&last.cluster).eq(blocked(cluster));
            let pace = if blocks_the_same { PACE } else { URGENT_PACE };
            let end = last.at + if is_current { SHELF_LIFE } else { pace * cluster.nodes.len() as u32 };
            if is_large {
                let due = &mut self.recall.borrow_mut().due;
                *due = due.iter().copied().chain([end]).min();
            }
            if is_large || (is_current && now < end) {
                return last;
            }
        }
        Paced { cluster: cluster.clone(), runs: runs.clone(), at: now, was_complete, value: make() }
    }
}

fn blocked(cluster: &Cluster) -> impl Iterator<Item = &JobKey> {
    cluster.blocked_jobs().map(|job| &job.key)
}

fn place_of(cells: &[Cell], rank: (&str, &NodeId)) -> Result<usize, usize> {
    cells.binary_search_by(|cell| cell.rank().cmp(&rank))
}
