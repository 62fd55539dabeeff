//! The `/placement` page: a heatmap cell for every node, with the extra data that the page's query needs.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use plimsoll_cluster::model::{Dimension, Job, Node, Target};
use plimsoll_engine::plan;
use plimsoll_shared::api::{
    AllocBlock, ClusterTotals, Headline, JobGrid, JobGridRow, NodeCell, NodeCells, PlacementPage,
};
use plimsoll_shared::chart::{HeatmapMode, HeatmapQuery, Metric, NodeFilter};
use plimsoll_shared::domain::Status;
use plimsoll_shared::ids::{JobKey, NodeId};
use plimsoll_shared::text;
use plimsoll_shared::url::PageUrl;

use super::MAX_MENU_ITEMS;
use super::cells::describe_allocated;
use super::usage::UsageDepth;
use crate::Presenter;

/// A node is "nearly full" once this share of its CPU or memory is allocated.
const NEARLY_FULL_SHARE: f64 = 0.9;
/// The maximum rows and columns of a job grid that is drawn.
const MAX_GRID_SIZE: (usize, usize) = (60, 72);

/// Whether to cut a large heatmap down to what can be drawn, or to return all of it for an export.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OutputSize {
    Drawable,
    Complete,
}

impl Presenter<'_> {
    pub fn placement(&self, query: &HeatmapQuery, size: OutputSize) -> PlacementPage {
        let highlighted_job = query.job.as_deref().and_then(|input| self.resolve_job_name(input));
        let filter = NodeFilter::parse(&query.filter);
        let mut cells = self.cells();
        self.add_tags(&mut cells, query, &filter, highlighted_job.as_ref());
        let shown = cells.iter().positions(|cell| filter.matches(cell)).collect_vec();
        let mode = query.mode_for(shown.len());
        let shows_allocs = mode == HeatmapMode::Allocations
            || (size == OutputSize::Complete && query.mode == Some(HeatmapMode::Allocations));
        let depth = if shown.len() <= HeatmapQuery::MAX_NODES_AUTO_EXPANDED {
            UsageDepth::Allocations
        } else {
            UsageDepth::Host
        };
        for &index in shown.iter().filter(|_| shows_allocs || query.metric.is_measured()) {
            let cell = &mut Arc::make_mut(&mut cells)[index];
            let Some(node) = self.cluster().nodes.get(&cell.id) else { continue };
            let measures_allocs = query.metric.is_measured() && depth == UsageDepth::Allocations;
            let with_usage = |(alloc, block)| AllocBlock {
                usage: measures_allocs.then(|| self.alloc_usage(alloc)).flatten().map(Box::new),
                ..block
            };
            cell.blocks = shows_allocs.then(|| self.alloc_blocks(node).map(with_usage).collect());
            cell.usage = query.metric.is_measured().then(|| Box::new(self.node_usage(node, depth)));
        }

        let ids = shown.iter().map(|index| &cells[*index].id).collect_vec();
        let filtered_ids = (!query.filter.is_empty()).then(|| HashSet::<_>::from_iter(&ids));
        let totals = self.totals(&cells);
        let job = query.job.clone().filter(|_| mode == HeatmapMode::Jobs);
        PlacementPage {
            answer: self
                .usage_headline(&cells, query.metric)
                .unwrap_or_else(|| self.placement_headline(&cells, &totals)),
            totals,
            layout_key: PageUrl { heatmap: HeatmapQuery { job, ..query.for_server() }, ..PageUrl::default() }
                .to_string(),
            tags: self.cached_tag_keys(|| self.tag_keys()),
            jobs: self.jobs_to_highlight(highlighted_job.as_ref()),
            grid: (mode == HeatmapMode::Jobs)
                .then(|| Arc::new(self.job_grid(&ids, &filter, highlighted_job.as_ref(), size))),
            activity: self
                .activity(highlighted_job.as_ref(), |id, _| filtered_ids.as_ref().is_none_or(|ids| ids.contains(&id))),
            unknown_job: query.job.clone().filter(|_| highlighted_job.is_none()),
            highlighted_job,
            cells,
        }
    }

    /// Adds the per-node data that the query needs. The default query needs none, so the cells stay shared.
    pub(crate) fn add_tags(
        &self,
        cells: &mut NodeCells,
        query: &HeatmapQuery,
        filter: &NodeFilter,
        highlighted: Option<&JobKey>,
    ) {
        let tags = query.tags();
        let comparison_groups =
            if query.metric == Metric::Distance { plan::comparable_node_sets(self.analysis) } else { HashMap::new() };
        let allocs = highlighted.map(|job| self.alloc_counts_by_node(job)).unwrap_or_default();
        if tags.is_empty() && comparison_groups.is_empty() && allocs.is_empty() && !filter.has_job_terms() {
            return;
        }
        for cell in Arc::make_mut(cells) {
            let Some(node) = self.cluster().nodes.get(&cell.id) else { continue };
            cell.tags = tags.iter().filter_map(|key| Some((key.clone(), self.tag_value(node, key)?))).collect();
            let live = self.analysis.load(&node.id).allocs().filter(|alloc| alloc.is_live());
            cell.matching_jobs =
                filter.matching_jobs(live.map(|alloc| &alloc.key).filter(|job| self.audience.sees(job)));
            cell.comparison_group = comparison_groups.get(&node.id).copied();
            cell.highlighted_allocs = allocs.get(&node.id).copied().unwrap_or(0);
        }
    }

    /// The headline of a map of measured use. `None` for any other map.
    fn usage_headline(&self, cells: &[NodeCell], metric: Metric) -> Option<Headline> {
        if !metric.is_measured() || cells.is_empty() {
            return None;
        }
        let shares = cells.iter().filter_map(|cell| Some((cell, metric.value_of(cell)?))).collect_vec();
        let Some((busiest, share)) = shares.iter().max_by(|(_, a), (_, b)| a.total_cmp(b)) else {
            return Some(Headline::new(Status::Unknown, "No host has a reading", ""));
        };
        let resource = if metric == Metric::UsedCpu { Dimension::Cpu } else { Dimension::Memory }.name();
        let headline = format!("{} uses {} of its {resource}", busiest.name, text::percent(*share));
        let detail = format!("That is the most of {}.", text::count(shares.len(), "measured host"));
        let status = if *share >= NEARLY_FULL_SHARE { Status::Warning } else { Status::Neutral };
        Some(Headline::new(self.downgrade_if_incomplete(status), headline, detail))
    }

    fn placement_headline(&self, cells: &[NodeCell], totals: &ClusterTotals) -> Headline {
        let is_full = |cell: &&NodeCell| {
            [cell.cpu, cell.memory].iter().any(|gauge| gauge.share().is_some_and(|share| share >= NEARLY_FULL_SHARE))
        };
        let full = cells.iter().filter(|cell| cell.status.is_up()).filter(is_full).collect_vec();
        let headline = match (&full[..], cells.len()) {
            (_, 0) => "There are no client nodes".to_owned(),
            ([], _) => {
                let gauges = cells.iter().filter(|cell| cell.status.is_up()).flat_map(|cell| [cell.cpu, cell.memory]);
                match gauges.filter_map(|gauge| gauge.share()).reduce(f64::max) {
                    Some(share) => format!("Fullest node: {}", text::percent(share)),
                    None => "No node is nearly full".to_owned(),
                }
            }
            ([only], _) => format!("{} is nearly full", only.name),
            (_, all) => {
                format!("{} of {} are nearly full", text::number(full.len() as i64), text::count(all, "node"))
            }
        };
        let total = format!("In total, {}", describe_allocated(totals.memory, totals.cpu, totals.uncertain));
        let detail = match (&full[..], cells) {
            (_, []) => "Nodes appear here when they join.".to_owned(),
            // The map shows memory by default, so it would not explain this headline.
            ([only], _) if only.memory.share() < Some(NEARLY_FULL_SHARE) => format!("It has little CPU left. {total}"),
            _ => total,
        };
        // Binpack fills nodes on purpose, so full nodes are neither good nor bad.
        Headline::new(self.downgrade_if_incomplete(Status::Neutral), headline, detail)
    }

    /// Finds a job by `NAMESPACE/ID`, then by ID in the default namespace, then by ID in any other. A namespace cannot
    /// contain a slash, but an ID can.
    fn resolve_job_name(&self, input: &str) -> Option<JobKey> {
        let qualified = input.split_once('/').map(|(namespace, job)| JobKey::new(namespace, job));
        let likely = qualified.into_iter().chain([JobKey::new(JobKey::DEFAULT_NAMESPACE, input)]);
        let others = self.cluster().jobs.keys().filter(|key| &*key.job == input).cloned();
        likely.chain(others).find(|key| self.job(key).is_ok())
    }

    /// The menu of jobs. If there are too many, it has the largest. A job's own page links to the map with it
    /// highlighted.
    fn jobs_to_highlight(&self, highlighted: Option<&JobKey>) -> Vec<JobKey> {
        let largest = self.cached_largest_jobs(|| {
            // Most child jobs have finished, and must not take the places of the jobs that run.
            let size = |job: &Job| {
                let count = job.active_groups().map(|group| group.count).max();
                (count.is_some(), job.parent.is_none(), job.kind.is_per_node(), count)
            };
            let visible = self.cluster().jobs.values().filter(|job| self.audience.sees(&job.key));
            let largest = visible.k_smallest_by_key(MAX_MENU_ITEMS, |job| (Reverse(size(job)), &job.key));
            largest.map(|job| job.key.clone()).sorted().collect()
        });
        let listed = largest.iter().merge(highlighted).dedup();
        listed.filter(|job| self.cluster().allocs_of(job).any(|alloc| alloc.is_live())).cloned().collect()
    }

    pub(crate) fn alloc_counts_by_node(&self, job: &JobKey) -> HashMap<&NodeId, usize> {
        self.cluster().allocs_of(job).filter(|alloc| alloc.is_live()).map(|alloc| &alloc.node).counts()
    }

    /// A node's value for a `meta.*` or `attr.*` key. It is redacted here, so a filter cannot be used to guess it.
    pub(crate) fn tag_value(&self, node: &Node, key: &str) -> Option<String> {
        let target = match key.split_once('.')? {
            ("meta", name) => Target::Meta(name),
            (_, name) => Target::Attribute(name),
        };
        Some(self.audience.redaction.value(target, target.resolve(node)?).to_owned())
    }

    /// The keys that nodes can be grouped by. `unique.*` keys are left out, since each node would be its own group.
    fn tag_keys(&self) -> Vec<String> {
        fn keys<'n>(prefix: &str, all: impl Iterator<Item = &'n str>) -> Vec<String> {
            let names = all.filter(|key| !key.starts_with("unique.")).unique();
            names.sorted().map(|name| format!("{prefix}.{name}")).collect()
        }
        // Most nodes have the same keys as the previous node, and comparing them is faster than hashing.
        let nodes = self.cluster().nodes.values().dedup_by(|a, b| has_same_tag_keys(a, b)).collect_vec();
        let meta = nodes.iter().flat_map(|node| node.meta.keys().map(String::as_str));
        [keys("meta", meta), keys("attr", nodes.iter().flat_map(|node| node.attributes.keys()))].concat()
    }

    /// The grid of allocation counts. A row is a task group, because allocations of different groups do not stack.
    fn job_grid(
        &self,
        nodes: &[&NodeId],
        filter: &NodeFilter,
        highlighted: Option<&JobKey>,
        size: OutputSize,
    ) -> JobGrid {
        let mut groups = BTreeMap::<_, BTreeMap<NodeId, usize>>::new();
        let allocs = nodes.iter().flat_map(|id| self.analysis.load(id).allocs());
        let is_listed = |job: &JobKey| self.audience.sees(job) && filter.asks_for_job(Some(job));
        for alloc in allocs.filter(|alloc| alloc.desired_run && is_listed(&alloc.key)) {
            *groups.entry((&alloc.key, &alloc.group)).or_default().entry(alloc.node.clone()).or_default() += 1;
        }
        let job = |key: &JobKey| self.cluster().jobs.get(key);
        let rows = groups.into_iter().map(|((key, group), allocs_per_node)| {
            let total = allocs_per_node.values().sum();
            let has_others = job(key).is_some_and(|job| job.groups.len() > 1);
            JobGridRow {
                id: serde_json::json!([key.namespace, key.job, group]).to_string().into(),
                job: key.clone(),
                group: group.clone(),
                label: if has_others { format!("{key}.{group}") } else { key.to_string() },
                total,
                stacked: total - allocs_per_node.len(),
                allocs_per_node,
            }
        });
        let is_system = |row: &JobGridRow| job(&row.job).is_some_and(|job| job.kind.is_per_node());
        let highest = |row: &JobGridRow| row.allocs_per_node.values().max().copied();
        let mut rows = rows.collect_vec();
        rows.sort_by_cached_key(|row| (Reverse((highest(row), row.stacked)), is_system(row)));

        let groups = rows.len();
        let (max_rows, max_columns) =
            if size == OutputSize::Complete { (usize::MAX, usize::MAX) } else { MAX_GRID_SIZE };
        let mut indexes = 0..;
        rows.retain(|row| indexes.next() < Some(max_rows) || Some(&row.job) == highlighted);
        let mut columns = rank_columns(nodes, &rows, highlighted);
        columns.truncate(max_columns);
        let kept: HashSet<_> = columns.iter().collect();
        rows.iter_mut().for_each(|row| row.allocs_per_node.retain(|node, _| kept.contains(node)));
        JobGrid { rows, columns, groups }
    }
}

pub(crate) fn has_same_tag_keys(one: &Node, other: &Node) -> bool {
    one.meta.keys().eq(other.meta.keys()) && one.attributes.keys().eq(other.attributes.keys())
}

/// Orders the grid's columns. The nodes of the highlighted job come first. Next is the most stacked node of each row,
/// so that a row's stacking is never cut off. The rest follow by their largest stack.
fn rank_columns(nodes: &[&NodeId], rows: &[JobGridRow], highlighted: Option<&JobKey>) -> Vec<NodeId> {
    #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
    struct ColumnRank {
        highlighted: usize,
        worst_node_of_row: Option<Reverse<usize>>,
        largest_stack: usize,
        allocs: usize,
    }
    let mut ranks = HashMap::<&NodeId, ColumnRank>::new();
    for (index, row) in rows.iter().enumerate() {
        let worst = row.allocs_per_node.iter().max_by_key(|(_, allocs)| **allocs).filter(|(_, allocs)| **allocs > 1);
        for (node, &allocs) in &row.allocs_per_node {
            let rank = ranks.entry(node).or_default();
            rank.highlighted += if Some(&row.job) == highlighted { allocs } else { 0 };
            rank.worst_node_of_row =
                rank.worst_node_of_row.or(worst.filter(|(id, _)| *id == node).map(|_| Reverse(index)));
            rank.largest_stack = rank.largest_stack.max(allocs);
            rank.allocs += allocs;
        }
    }
    nodes.iter().map(|id| (*id).clone()).sorted_by_cached_key(|id| Reverse(ranks.get(id).copied())).collect()
}
