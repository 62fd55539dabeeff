//! The what-if about nodes: what would happen to the allocations if some nodes were drained, lost or added.

mod added;
mod headline;
mod rows;
mod warnings;

use std::collections::BTreeSet;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, Node};
use plimsoll_engine::plan::{DrainForecast, forecast_drain};
use plimsoll_shared::api::pages::DrainPage;
use plimsoll_shared::api::{DownGroup, DrainOutcome, DrainReport, Headline};
use plimsoll_shared::domain::Status;
use plimsoll_shared::url::DrainQuery;

use crate::Presenter;

impl Presenter<'_> {
    /// Simulates a drain of the chosen nodes, after adding any new ones. Fails if the query chooses nothing, or has a
    /// mistake.
    pub fn drain_report(&self, query: &DrainQuery) -> Result<DrainReport, Headline> {
        self.simulate(query).map(|(report, _)| report)
    }

    pub(crate) fn drain_page(&self, query: &DrainQuery) -> DrainPage {
        let (answer, report, changed) = match self.simulate(query) {
            Ok((report, after)) => (report.answer.clone(), Some(report), self.changed_cells(&after)),
            Err(answer) => (answer, None, Vec::new()),
        };
        DrainPage { answer, report, cells: self.cells(), changed, zones: self.zone_filters() }
    }

    /// Returns the report, and the cluster afterwards.
    pub(crate) fn simulate(&self, query: &DrainQuery) -> Result<(DrainReport, Analysis), Headline> {
        let nodes =
            self.select_nodes(&query.drain, query.filter.as_deref(), |name| Ok(self.cluster().nodes_named(name)))?;
        match self.added_nodes(query)? {
            None if nodes.is_empty() => {
                let detail =
                    "Name the nodes that would be drained or lost, to see whether their allocations fit elsewhere.";
                Err(Headline::new(Status::Neutral, "Which nodes would be drained?", detail))
            }
            None => Ok(self.simulate_drain(&nodes)),
            Some((like, added)) if nodes.is_empty() => Ok((self.added_nodes_report(like, &added), added.after)),
            Some((like, added)) => {
                let (report, after) = self.with_analysis(&added.after).simulate_drain(&nodes);
                let DrainReport { added, answer: of_adding, .. } = self.added_nodes_report(like, &added);
                Ok((
                    DrainReport { added, warnings: [vec![of_adding.to_string()], report.warnings].concat(), ..report },
                    after,
                ))
            }
        }
    }

    fn simulate_drain(&self, nodes: &[&Node]) -> (DrainReport, Analysis) {
        let ids: BTreeSet<_> = nodes.iter().map(|node| node.id.clone()).collect();
        let forecast = forecast_drain(self.analysis, &ids, &self.plan_options.cancellation);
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
            added: Vec::new(),
            fits: (!is_unknown && !tight).then_some(!fails),
            tight,
            hangs,
            allocations,
            downtime: forecast.downtime.iter().map(|alloc| self.down_group(alloc, &forecast)).collect(),
            warnings: self.drain_warnings(&ids, &forecast),
        };
        (DrainReport { answer: headline::drain_headline(&report, self.is_complete()), ..report }, forecast.after)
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
}
