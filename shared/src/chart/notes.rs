//! The sentences that go with a map: what it leaves out, and where it does not show what was asked for.

use super::{HeatmapMode, HeatmapQuery, NodeFilter, Scene};
use crate::api::JobGrid;
use crate::text;

impl Scene {
    /// Says that the map differs from what its controls ask for. It belongs above the map.
    pub fn warning(&self) -> Option<String> {
        let shown = self.filtered_cells().len();
        let limit = |nodes: usize, what: &str| {
            let shown = text::number(shown as i64);
            format!("{shown} nodes are too many to show {what}. Filter to {nodes} or fewer, such as with job=NAME.")
        };
        match self.query.mode {
            _ if shown == 0 => None,
            Some(HeatmapMode::Allocations) if shown > HeatmapQuery::MAX_NODES_EXPANDED => {
                Some(limit(HeatmapQuery::MAX_NODES_EXPANDED, "their allocations"))
            }
            Some(HeatmapMode::Allocations)
                if self.query.metric.is_measured() && shown > HeatmapQuery::MAX_NODES_AUTO_EXPANDED =>
            {
                Some(limit(HeatmapQuery::MAX_NODES_AUTO_EXPANDED, "the use of each allocation"))
            }
            _ => NodeFilter::parse(&self.query.filter).warning(&self.cells),
        }
    }

    /// Says what the map leaves out, and why. `drawn` is the number of nodes on the map.
    pub fn omission_note(&self, drawn: usize) -> Option<String> {
        let all = self.cells.len();
        let shown = self.filtered_cells().len();
        Some(match (self.query.mode, self.grid.as_deref()) {
            _ if all == 0 => "There are no client nodes.".to_owned(),
            _ if shown == 0 => {
                format!("No node matches the filter. {}", NodeFilter::parse(&self.query.filter).no_match_hint())
            }
            (Some(HeatmapMode::Jobs), Some(grid)) if grid.rows.is_empty() => "Nothing runs on these nodes.".to_owned(),
            (Some(HeatmapMode::Jobs), Some(grid)) if drawn < shown || grid.rows.len() < grid.groups => {
                self.grid_note(grid, drawn, shown)
            }
            _ if shown < all => {
                let verb = text::singular_or_plural(shown, "matches", "match");
                format!("{} {verb} the filter.", part_of(shown, all, "node"))
            }
            _ => return None,
        })
    }

    fn grid_note(&self, grid: &JobGrid, drawn: usize, shown: usize) -> String {
        let groups = (grid.rows.len() < grid.groups).then(|| part_of(grid.rows.len(), grid.groups, "group"));
        let nodes = (drawn < shown).then(|| part_of(drawn, shown, "node"));
        let parts = text::list(groups.into_iter().chain(nodes), 2);
        match &self.highlighted {
            Some(job) => format!("Showing {parts}: first those of {job}, then the most stacked. Filter to see others."),
            None => format!("Showing the {parts} with the most stacking. Filter to see others."),
        }
    }
}

fn part_of(part: usize, total: usize, noun: &str) -> String {
    format!("{} of {}", text::number(part as i64), text::count(total, noun))
}
