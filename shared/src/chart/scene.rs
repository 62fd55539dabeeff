//! The data that a heatmap shows, and how it is filtered, grouped and sorted.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::{ColourScale, HeatmapQuery, NodeFilter, Resource, SortOrder};
use crate::api::{JobGrid, JobGridRow, NodeCell, NodeCells, PlacementPage};
use crate::ids::{JobKey, NodeId};
use crate::text::{self, NaturalOrder};

/// If there are more groups than this, the smallest are merged into one.
const MAX_GROUPS: usize = 48;

/// Everything that is needed to lay out and draw a heatmap. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scene {
    /// All nodes, sorted by name and not yet filtered.
    pub cells: NodeCells,
    pub query: HeatmapQuery,
    /// See [`PlacementPage::layout_key`]. After the query changes, this keeps its old value until the server responds.
    pub layout_key: String,
    /// The highlighted job. Each cell counts its allocations of this job.
    pub highlighted: Option<JobKey>,
    pub grid: Option<Arc<JobGrid>>,
    /// The nodes that get a ring, because they are selected, or because a plan or a run changes them.
    pub ringed: Vec<NodeId>,
    /// Whether the nodes without a ring are faded.
    pub fades_others: bool,
    pub selectable: Selectable,
}

/// What a click selects. Where it selects nothing, it opens the node's page.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Selectable {
    #[default]
    Nothing,
    Nodes,
    NodesAndGroups,
}

pub(super) struct NodeGroup<'a> {
    pub name: String,
    pub cells: Vec<&'a NodeCell>,
}

impl Scene {
    pub fn new(placement: &PlacementPage, query: HeatmapQuery) -> Self {
        let PlacementPage { cells, layout_key, highlighted_job, grid, .. } = placement;
        Self {
            cells: cells.clone(),
            query,
            layout_key: layout_key.clone(),
            highlighted: highlighted_job.clone(),
            grid: grid.clone(),
            ..Self::default()
        }
    }

    pub fn scale(&self) -> ColourScale {
        ColourScale::new(self.query.metric, &self.cells)
    }

    pub fn filtered_cells(&self) -> Vec<&NodeCell> {
        let filter = NodeFilter::parse(&self.query.filter);
        self.cells.iter().filter(|cell| filter.matches(cell)).collect()
    }

    pub fn cell(&self, id: &NodeId) -> Option<&NodeCell> {
        self.cells.iter().find(|cell| cell.id == *id)
    }

    /// The IDs of the nodes that have one of these names.
    pub fn ids_of(cells: &[NodeCell], names: &[String]) -> Vec<NodeId> {
        let names: HashSet<_> = names.iter().collect();
        cells.iter().filter(|cell| names.contains(&cell.name)).map(|cell| cell.id.clone()).collect()
    }

    pub fn row(&self, id: &str) -> Option<&JobGridRow> {
        self.grid.as_ref()?.rows.iter().find(|row| &*row.id == id)
    }

    /// Groups `cells`. The groups are sorted by name, and nodes with no value for the grouping field come last.
    pub(super) fn groups<'a>(&self, cells: impl IntoIterator<Item = &'a NodeCell>) -> Vec<NodeGroup<'a>> {
        let field = &self.query.grouping;
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        for cell in cells {
            by_value.entry(field.value_of(cell)).or_default().push(cell);
        }
        let unset = by_value.remove("").map(|cells| NodeGroup { name: format!("No {}", field.key()), cells });
        let mut groups =
            by_value.into_iter().map(|(name, cells)| NodeGroup { name: name.to_owned(), cells }).collect_vec();
        let by_name = |a: &NodeGroup, b: &NodeGroup| NaturalOrder(&a.name).cmp(&NaturalOrder(&b.name));
        groups.sort_by(by_name);
        if groups.len() > MAX_GROUPS {
            groups.sort_by_key(|group| Reverse(group.cells.len()));
            let rest = groups.split_off(MAX_GROUPS - 1);
            groups.sort_by(by_name);
            let name = text::count(rest.len(), "other value");
            groups.push(NodeGroup { name, cells: rest.into_iter().flat_map(|group| group.cells).collect() });
        }
        groups.extend(unset);

        let scale = self.scale();
        for group in groups.iter_mut().filter(|_| self.query.order != SortOrder::Name) {
            let sign = if self.query.order == SortOrder::Highest { -1.0 } else { 1.0 };
            // Nodes with no value come last in either order.
            let sort_key = |cell: &NodeCell| scale.value(cell).map_or(f64::MAX, |value| sign * value);
            let ranked = group.cells.iter().map(|cell| (sort_key(cell), *cell));
            let ranked = ranked.sorted_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
            group.cells = ranked.map(|(_, cell)| cell).collect();
        }
        groups
    }
}

/// The capacity that Nomad can still allocate on these nodes. Nodes that are not eligible count as zero.
pub(super) fn free_capacity(cells: &[&NodeCell], resource: Resource) -> i64 {
    let schedulable = cells.iter().filter(|cell| cell.status.is_schedulable());
    schedulable.map(|cell| resource.gauge(cell).free().max(0)).fold(0, i64::saturating_add)
}
