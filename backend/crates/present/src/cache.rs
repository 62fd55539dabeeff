//! Caches parts of a page between views, so that an update costs time in proportion to what changed.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use imbl::OrdMap;
use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Cluster, Job, Node};
use plimsoll_engine::history::evidence::Evidence;
use plimsoll_engine::plan::PlanOptions;
use plimsoll_engine::run::Run;
use plimsoll_engine::state::RegionState;
use plimsoll_shared::api::pages::SubjectHistory;
use plimsoll_shared::api::{Finding, GapRemedy, NodeCell, NodeCells, Timeline};
use plimsoll_shared::ids::{JobKey, NodeId, RunId};
use plimsoll_shared::text::NaturalOrder;
use plimsoll_shared::time::Timestamp;
use plimsoll_shared::url::PageUrl;

use crate::pages::history::timeline;
use crate::pages::placement::has_same_tag_keys;
use crate::{Audience, Presenter, view_with_cache};

/// With at least this many nodes, a pass over every allocation is too slow to repeat after each change.
const MIN_NODES_TO_THROTTLE: usize = 250;
/// A throttled value is recomputed after this long for each node, which keeps the cost to a few percent of one core.
const PER_NODE_REFRESH_INTERVAL: Duration = Duration::from_millis(2);
/// The shorter interval that applies when the set of blocked jobs has changed, since that may be an outage.
const URGENT_PER_NODE_REFRESH_INTERVAL: Duration = Duration::from_micros(250);
/// A value expires even if the cluster is unchanged, because its text may depend on the date.
const MAX_AGE: Duration = Duration::from_secs(60);

/// The reusable parts of one page's last view. Valid only while the planner options stay the same.
#[derive(Default)]
pub struct ViewCache {
    audience: Option<Audience>,
    cells: Option<(Analysis, NodeCells)>,
    tag_keys: Option<(Cluster, Vec<String>)>,
    largest_jobs: Option<(Jobs, Arc<[JobKey]>)>,
    findings: Option<Throttled<Vec<Finding>>>,
    remedies: HashMap<(JobKey, NodeId), Throttled<Option<GapRemedy>>>,
    timeline: Option<FromHistory<Option<Timeline>>>,
    subject_history: Option<FromHistory<Option<SubjectHistory>>>,
    refresh_at: Option<Timestamp>,
    is_final: bool,
}

type Jobs = OrdMap<JobKey, Arc<Job>>;

/// A value that was read from the history.
struct FromHistory<T> {
    /// The history's revision, and whether the region's data was current.
    inputs: (Option<u64>, bool),
    read_at: Timestamp,
    value: T,
}

impl<T: Clone> FromHistory<T> {
    /// Reuses the last value if its inputs are the same, or if it is younger than `min_age`.
    fn get(slot: &mut Option<Self>, state: &RegionState, min_age: Duration, read: impl FnOnce() -> T) -> T {
        let inputs = (state.history.as_ref().map(|history| history.revision()), state.sync_status.is_current());
        let is_usable = |last: &Self| {
            let age = state.now.since(last.read_at);
            age < min_age || (last.inputs == inputs && age < MAX_AGE)
        };
        let current =
            slot.take().filter(is_usable).unwrap_or_else(|| Self { inputs, read_at: state.now, value: read() });
        slot.insert(current).value.clone()
    }
}

/// An expensive value, with the inputs that it was computed from.
struct Throttled<T> {
    cluster: Cluster,
    runs: OrdMap<RunId, Arc<Run>>,
    evidence: Evidence,
    computed_at: Timestamp,
    was_complete: bool,
    value: T,
}

impl ViewCache {
    /// Builds a new cache by computing the view from scratch.
    pub fn rebuild(state: &RegionState, audience: &Audience, url: &PageUrl, plan_options: &PlanOptions) -> Self {
        let mut cache = Self::default();
        view_with_cache(&mut cache, state, audience, url, plan_options);
        cache
    }

    /// When to replace this cache with [`Self::rebuild`], because the last view reused a throttled value.
    pub fn refresh_at(&self) -> Option<Timestamp> {
        self.refresh_at
    }

    /// Whether the last view was rebuilt from the history. It cannot change, and is too costly to compute again.
    pub fn is_final(&self) -> bool {
        self.is_final
    }

    /// An empty cache. A rebuilt cluster can be as large as the live one, so an open page must not keep it.
    pub(crate) fn for_final_view() -> Self {
        Self { is_final: true, ..Self::default() }
    }

    pub(crate) fn timeline(
        &mut self,
        state: &RegionState,
        read: impl FnOnce() -> Option<Timeline>,
    ) -> Option<Timeline> {
        let last = self.timeline.as_ref().and_then(|last| last.value.as_ref());
        let min_age = last.map_or(Duration::ZERO, |last| timeline::max_age(last, state.now));
        FromHistory::get(&mut self.timeline, state, min_age, read)
    }

    /// Drops what is too old, and everything if the audience has changed.
    pub(crate) fn keep_usable(self, audience: &Audience, now: Timestamp) -> Self {
        let mut cached = if self.audience.as_ref() == Some(audience) { self } else { Self::default() };
        cached.remedies.retain(|_, remedy| now.since(remedy.computed_at) < 2 * MAX_AGE);
        Self { audience: Some(audience.clone()), refresh_at: None, is_final: false, ..cached }
    }
}

impl Presenter<'_> {
    /// A cell for every node. They are sorted by name, so that a cell keeps its position when its values change.
    pub fn cells(&self) -> NodeCells {
        let cached = self.cache.borrow_mut().cells.take();
        let cells = cached.and_then(|(old, cells)| self.update_cells(&old, cells));
        let cells = cells
            .unwrap_or_else(|| self.nodes_by_name().map(|node| self.cell(self.analysis, node)).collect_vec().into());
        self.cache.borrow_mut().cells = Some((self.analysis.clone(), cells.clone()));
        cells
    }

    /// Updates the cells of the changed nodes. Returns `None` if that would be no faster than rebuilding all cells.
    fn update_cells(&self, old: &Analysis, mut cells: NodeCells) -> Option<NodeCells> {
        let changed = self.analysis.nodes_changed_since(old);
        if old.cluster().region_info != self.cluster().region_info || changed.len() > 8 + cells.len() / 16 {
            return None;
        }
        for id in &changed {
            let [before, after] = [old, self.analysis].map(|analysis| analysis.cluster().nodes.get(id));
            let cells = Arc::make_mut(&mut cells);
            let find = |cells: &[_], node: &Node| find_cell(cells, (NaturalOrder(&node.name), id));
            if let Some(node) = before {
                cells.remove(find(cells, node).ok()?);
            }
            if let Some(node) = after {
                cells.insert(find(cells, node).err()?, self.cell(self.analysis, node));
            }
        }
        Some(cells)
    }

    /// Returns the cached result of `list`, which must depend only on the keys of the nodes' meta and attributes.
    pub(crate) fn cached_tag_keys(&self, list: impl FnOnce() -> Vec<String>) -> Vec<String> {
        let has_same_keys = |(old, new): (Option<&Arc<Node>>, Option<&Arc<Node>>)| {
            old.zip(new).is_some_and(|(old, new)| has_same_tag_keys(old, new))
        };
        let cached = self.cache.borrow_mut().tag_keys.take();
        let keys = match cached {
            Some((old, keys)) if self.cluster().changed_nodes(&old).all(has_same_keys) => keys,
            _ => list(),
        };
        self.cache.borrow_mut().tag_keys = Some((self.cluster().clone(), keys.clone()));
        keys
    }

    /// Returns the cached result of `list`, which must depend only on the jobs.
    pub(crate) fn cached_largest_jobs(&self, list: impl FnOnce() -> Arc<[JobKey]>) -> Arc<[JobKey]> {
        let jobs = &self.cluster().jobs;
        let cached = self.cache.borrow_mut().largest_jobs.take().filter(|(old, _)| old.ptr_eq(jobs));
        let current = cached.unwrap_or_else(|| (jobs.clone(), list()));
        self.cache.borrow_mut().largest_jobs.insert(current).1.clone()
    }

    pub(crate) fn cached_findings(&self, compute: impl FnOnce() -> Vec<Finding>) -> Vec<Finding> {
        let last = self.cache.borrow_mut().findings.take();
        let throttled = self.reuse_or_compute(last, compute);
        self.cache.borrow_mut().findings.insert(throttled).value.clone()
    }

    pub(crate) fn cached_subject_history(
        &self,
        read: impl FnOnce() -> Option<SubjectHistory>,
    ) -> Option<SubjectHistory> {
        FromHistory::get(&mut self.cache.borrow_mut().subject_history, self.state, Duration::ZERO, read)
    }

    pub(crate) fn cached_remedy(
        &self,
        gap: (JobKey, NodeId),
        search: impl FnOnce() -> Option<GapRemedy>,
    ) -> Option<GapRemedy> {
        let last = self.cache.borrow_mut().remedies.remove(&gap);
        let throttled = self.reuse_or_compute(last, search);
        self.cache.borrow_mut().remedies.entry(gap).or_insert(throttled).value.clone()
    }

    /// Reuses the last value if the cluster is unchanged, or is large enough to throttle. Always recomputes if the
    /// data's completeness or the region's configuration has changed.
    fn reuse_or_compute<T>(&self, last: Option<Throttled<T>>, compute: impl FnOnce() -> T) -> Throttled<T> {
        let cluster = self.cluster();
        let runs = &self.state.runs;
        let evidence = &self.state.evidence;
        let now = self.state.now;
        let was_complete = self.is_complete();
        let is_reusable =
            |last: &Throttled<T>| last.was_complete == was_complete && last.cluster.region_info == cluster.region_info;
        if let Some(last) = last.filter(|last| last.computed_at <= now && is_reusable(last)) {
            let is_current = last.cluster == *cluster && last.runs.ptr_eq(runs) && last.evidence.ptr_eq(evidence);
            let is_large = cluster.nodes.len() >= MIN_NODES_TO_THROTTLE;
            let has_same_blocked_jobs = blocked_job_keys(&last.cluster).eq(blocked_job_keys(cluster));
            let interval_per_node =
                if has_same_blocked_jobs { PER_NODE_REFRESH_INTERVAL } else { URGENT_PER_NODE_REFRESH_INTERVAL };
            let expires_at =
                last.computed_at + if is_current { MAX_AGE } else { interval_per_node * cluster.nodes.len() as u32 };
            if is_large {
                let mut cache = self.cache.borrow_mut();
                cache.refresh_at = Some(cache.refresh_at.map_or(expires_at, |earlier| earlier.min(expires_at)));
            }
            if is_large || (is_current && now < expires_at) {
                return last;
            }
        }
        Throttled {
            cluster: cluster.clone(),
            runs: runs.clone(),
            evidence: evidence.clone(),
            computed_at: now,
            was_complete,
            value: compute(),
        }
    }
}

fn blocked_job_keys(cluster: &Cluster) -> impl Iterator<Item = &JobKey> {
    cluster.blocked_jobs().map(|job| &job.key)
}

fn find_cell(cells: &[NodeCell], sort_key: (NaturalOrder, &NodeId)) -> Result<usize, usize> {
    cells.binary_search_by(|cell| cell.sort_key().cmp(&sort_key))
}
