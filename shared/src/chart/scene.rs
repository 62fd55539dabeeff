//! The data that a heatmap shows, and how it is filtered, grouped and sorted.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;

use super::{Filter, Lens, Mode, Order, Resource, Scale};
use crate::api::{Cell, Cells, Grid, GridRow, Placement};
use crate::ids::{JobKey, NodeId};
use crate::text;

/// If there are more groups than this, the smallest are merged into one.
const MOST_GROUPS: usize = 48;

/// Everything that is needed to lay out and draw a heatmap. Cloning is cheap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scene {
    /// All nodes, sorted by name and not yet filtered.
    pub cells: Cells,
    pub lens: Lens,
    /// See [`Placement::basis`]. After the query changes, this keeps its old value until the server responds.
    pub basis: String,
    /// The highlighted job. Each cell counts its allocations of this job.
    pub picked: Option<JobKey>,
    pub grid: Option<Arc<Grid>>,
    /// The nodes that get a ring, because a plan or a run changes them.
    pub ringed: Vec<NodeId>,
}

pub(super) struct Group<'a> {
    pub name: String,
    pub cells: Vec<&'a Cell>,
}

impl Scene {
    pub fn of(placement: &Placement, lens: Lens) -> Self {
        let Placement { cells, basis, picked, grid, .. } = placement;
        Self {
            cells: cells.clone(),
            lens,
            basis: basis.clone(),
            picked: picked.clone(),
            grid: grid.clone(),
            ringed: Vec::new(),
        }
    }

    pub fn scale(&self) -> Scale {
        Scale::new(self.lens.metric, &self.cells)
    }

    pub fn shown(&self) -> Vec<&Cell> {
        let filter = Filter::parse(&self.lens.filter);
        self.cells.iter().filter(|cell| filter.admits(cell)).collect()
    }

    pub fn cell(&self, id: &NodeId) -> Option<&Cell> {
        self.cells.iter().find(|cell| cell.id == *id)
    }

    pub fn row(&self, id: &str) -> Option<&GridRow> {
        self.grid.as_ref()?.rows.iter().find(|row| &*row.id == id)
    }

    /// A sentence that says what the map leaves out, and why. `drawn` is the number of nodes on the map.
    pub fn remark(&self, drawn: usize) -> Option<String> {
        let (all, shown) = (self.cells.len(), self.shown().len());
        let of = |part: usize, whole, noun| format!("{} of {}", text::number(part as i64), text::count(whole, noun));
        Some(match (self.lens.mode, self.grid.as_deref()) {
            _ if all == 0 => "There are no client nodes.".to_owned(),
            _ if shown == 0 => format!("No node matches the filter. {}", Filter::parse(&self.lens.filter).advice()),
            (Some(Mode::Jobs), Some(grid)) if grid.rows.is_empty() => "Nothing runs on these nodes.".to_owned(),
            (Some(Mode::Jobs), Some(grid)) if drawn < shown || grid.rows.len() < grid.groups => {
                let groups = (grid.rows.len() < grid.groups).then(|| of(grid.rows.len(), grid.groups, "group"));
                let parts = groups.into_iter().chain((drawn < shown).then(|| of(drawn, shown, "node")));
                format!("Showing the {} with the most stacking. Filter to see others.", text::list(parts, 2))
            }
            (Some(Mode::Inside), _) if shown > Lens::MOST_OPEN => {
                format!("Filter to {} nodes or fewer to see their allocations.", Lens::MOST_OPEN)
            }
            _ if shown < all => {
                format!("{} {} the filter.", of(shown, all, "node"), text::agree(shown, "matches", "match"))
            }
            _ => return None,
        })
    }

    /// Groups `cells`. The groups are sorted by name, and nodes with no value for the grouping field come last.
    pub(super) fn groups<'a>(&self, cells: impl IntoIterator<Item = &'a Cell>) -> Vec<Group<'a>> {
        let field = &self.lens.grouping;
        let mut by_value = BTreeMap::<_, Vec<_>>::new();
        cells.into_iter().for_each(|cell| by_value.entry(field.of(cell)).or_default().push(cell));
        let unset = by_value.remove("").map(|cells| Group { name: format!("No {}", field.key()), cells });
        let mut groups = by_value.into_iter().map(|(name, cells)| Group { name: name.to_owned(), cells }).collect_vec();
        if groups.len() > MOST_GROUPS {
            groups.sort_by_key(|group| Reverse(group.cells.len()));
            let rest = groups.split_off(MOST_GROUPS - 1);
            groups.sort_by(|a, b| a.name.cmp(&b.name));
            let name = text::count(rest.len(), "other value");
            groups.push(Group { name, cells: rest.into_iter().flat_map(|group| group.cells).collect() });
        }
        groups.extend(unset);

        let scale = self.scale();
        for group in groups.iter_mut().filter(|_| self.lens.order != Order::Name) {
            let sign = if self.lens.order == Order::Highest { -1.0 } else { 1.0 };
            let ranked = group.cells.iter().map(|cell| (scale.value(cell).map_or(f64::MAX, |v| sign * v), *cell));
            let ranked = ranked.sorted_by(|(a, _), (b, _)| a.partial_cmp(b).unwrap_or(Ordering::Equal));
            group.cells = ranked.map(|(_, cell)| cell).collect();
        }
        groups
    }
}

/// The capacity that Nomad can still allocate on these nodes. Nodes that are not eligible count as zero.
pub(super) fn free_room(cells: &[&Cell], resource: Resource) -> i64 {
    let open = cells.iter().filter(|cell| cell.standing.is_open());
    open.map(|cell| resource.of(cell).free().max(0)).fold(0, i64::saturating_add)
}
