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

use crate::Presenter;

impl Presenter<'_> {
    /// Simulates a drain of the named nodes. Fails if no node is named, or a name matches no node.
    pub fn drain_report(&self, names: &[String]) -> Result<DrainReport, Headline> {
        self.simulate_drain(names).map(|(report, _)| report)
    }

    pub(crate) fn drain_page(&self, names: &[String]) -> DrainPage {
        let cells = self.cells();
        match self.simulate_drain(names) {
            Ok((report, evacuation)) => {
                let answer = report.answer.clone();
                let changed = self.changed_cells(&evacuation.after);
                DrainPage { answer, report: Some(report), cells, changed }
            }
            Err(answer) => DrainPage { answer, report: None, cells, changed: Vec::new() },
        }
    }

    fn simulate_drain(&self, names: &[String]) -> Result<(DrainReport, DrainForecast), Headline> {
        let nodes = self.resolve_node_names(names)?;
        let ids: BTreeSet<_> = nodes.iter().map(|node| node.id.clone()).collect();
        let evacuation = forecast_drain(self.analysis, &ids);
        let allocations = self.displaced_rows(&ids, &evacuation);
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
            downtime: evacuation.downtime.iter().map(|alloc| self.down_group(alloc, &evacuation)).collect(),
            warnings: self.drain_warnings(&ids, &evacuation),
        };
        Ok((DrainReport { answer: headline::drain_headline(&report, self.is_complete()), ..report }, evacuation))
    }

    fn down_group(&self, alloc: &Alloc, evacuation: &DrainForecast) -> DownGroup {
        let key = self.audience.visible_key(&alloc.key);
        let is_seen = self.audience.sees(&alloc.key);
        let group = if is_seen { alloc.group.clone() } else { String::new() };
        let has_several = self.cluster().jobs.get(&alloc.key).is_some_and(|job| job.groups.len() > 1);
        let label = if is_seen && has_several { format!("{key}.{group}") } else { key.to_string() };
        let siblings = evacuation.allocs.iter().filter(|it| it.alloc.belongs_to(&alloc.key, &alloc.group));
        let stays_down = siblings.filter(|it| !it.alloc.canary).all(|it| it.outcome.is_loss());
        DownGroup { key, group, label, stays_down }
    }

    /// Finds each node by name or ID prefix. Text that matches neither is tried as a comma-separated list.
    fn resolve_node_names(&self, names: &[String]) -> Result<Vec<&Node>, Headline> {
        let find = |typed: &str| self.cluster().nodes_named(typed);
        let split = names.iter().flat_map(|typed| match find(typed).is_empty() {
            true => typed.split(',').map(str::trim).filter(|name| !name.is_empty()).collect(),
            false => vec![typed.as_str()],
        });
        let found = split.map(|typed| {
            Some(find(typed)).filter(|nodes| !nodes.is_empty()).ok_or_else(|| {
                let detail = "Give a node's name or its ID. It may have been purged, or belong to another region.";
                Headline::new(Status::Unknown, format!("There is no node named {typed}"), detail)
            })
        });
        let nodes: Vec<_> = found.flatten_ok().try_collect()?;
        let detail = "Name the nodes that would be drained or lost, to see whether their allocations fit elsewhere.";
        Some(nodes.into_iter().unique_by(|node| &node.id).sorted_by_key(|node| &node.name).collect_vec())
            .filter(|nodes| !nodes.is_empty())
            .ok_or_else(|| Headline::new(Status::Neutral, "Which nodes would be drained?", detail))
    }
}
