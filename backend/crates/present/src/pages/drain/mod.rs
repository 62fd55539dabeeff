//! The drain what-if: what would happen to the allocations if some nodes were drained or lost.

mod headline;
mod rows;
mod warnings;

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::model::{Alloc, Node};
use plimsoll_engine::plan::{DrainForecast, forecast_drain};
use plimsoll_shared::api::pages::DrainPage;
use plimsoll_shared::api::{DownGroup, DrainOutcome, DrainReport, Headline};
use plimsoll_shared::domain::Status;
use plimsoll_shared::text::NaturalOrder;

use crate::Presenter;

impl Presenter<'_> {
    /// Simulates a drain of the named nodes. Fails if no node is named, or a name matches no node.
    pub fn drain_report(&self, names: &[String]) -> Result<DrainReport, Headline> {
        self.simulate_drain(names).map(|(report, _)| report)
    }

    pub(crate) fn drain_page(&self, names: &[String]) -> DrainPage {
        let cells = self.cells();
        match self.simulate_drain(names) {
            Ok((report, forecast)) => {
                let answer = report.answer.clone();
                let changed = self.changed_cells(&forecast.after);
                DrainPage { answer, report: Some(report), cells, changed }
            }
            Err(answer) => DrainPage { answer, report: None, cells, changed: Vec::new() },
        }
    }

    fn simulate_drain(&self, names: &[String]) -> Result<(DrainReport, DrainForecast), Headline> {
        let nodes = self.resolve_node_names(names)?;
        let ids: BTreeSet<_> = nodes.iter().map(|node| node.id.clone()).collect();
        let forecast = forecast_drain(self.analysis, &ids);
        let allocations = self.displaced_rows(&ids, &forecast);
        let hangs = allocations.iter().any(|row| row.waits.is_some());
        let fails = hangs || allocations.iter().any(|row| row.outcome.is_loss());
        let is_unknown =
            !self.is_complete() || (!fails && allocations.iter().any(|row| row.outcome == DrainOutcome::Unknown));
        let tight = !is_unknown && !fails && allocations.iter().any(|row| row.at_risk || row.evicted_by.is_some());
        let report = DrainReport {
            answer: Headline::new(Status::Unknown, "", ""),
            region: self.cluster().region_info.region.clone(),
            nodes: nodes.iter().map(|node| node.name.clone()).dedup().collect(),
            fits: (!is_unknown && !tight).then_some(!fails),
            tight,
            hangs,
            allocations,
            downtime: forecast.downtime.iter().map(|alloc| self.down_group(alloc, &forecast)).collect(),
            warnings: self.drain_warnings(&ids, &forecast),
        };
        Ok((DrainReport { answer: headline::drain_headline(&report, self.is_complete()), ..report }, forecast))
    }

    fn down_group(&self, alloc: &Alloc, forecast: &DrainForecast) -> DownGroup {
        let key = self.audience.visible_key(&alloc.key);
        let is_visible = self.audience.sees(&alloc.key);
        let group = if is_visible { alloc.group.clone() } else { String::new() };
        let has_several = self.cluster().jobs.get(&alloc.key).is_some_and(|job| job.groups.len() > 1);
        let label = if is_visible && has_several { format!("{key}.{group}") } else { key.to_string() };
        let siblings = forecast.allocs.iter().filter(|entry| entry.alloc.belongs_to(&alloc.key, &alloc.group));
        let stays_down = siblings.filter(|entry| !entry.alloc.canary).all(|entry| entry.outcome.is_loss());
        DownGroup { key, group, label, stays_down }
    }

    /// Finds each node by name or ID prefix. Text that matches neither is tried as a comma-separated list.
    fn resolve_node_names(&self, names: &[String]) -> Result<Vec<&Node>, Headline> {
        let find = |input: &str| self.cluster().nodes_named(input);
        let split = names.iter().flat_map(|input| match find(input).is_empty() {
            true => input.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
            false => vec![input.as_str()],
        });
        let mut nodes = Vec::new();
        for name in split {
            let matching = find(name);
            if matching.is_empty() {
                let detail = "Give a node's name or its ID. It may have been purged, or belong to another region.";
                return Err(Headline::new(Status::Unknown, format!("There is no node named {name}"), detail));
            }
            nodes.extend(matching);
        }
        if nodes.is_empty() {
            let detail =
                "Name the nodes that would be drained or lost, to see whether their allocations fit elsewhere.";
            return Err(Headline::new(Status::Neutral, "Which nodes would be drained?", detail));
        }
        Ok(nodes.into_iter().unique_by(|node| &node.id).sorted_by_key(|node| NaturalOrder(&node.name)).collect())
    }
}
