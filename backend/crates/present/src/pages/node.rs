//! The page of a node.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::model::{Dimension, Node, Resources};
use plimsoll_engine::maintenance::{needs_refill, refill_tolerance};
use plimsoll_shared::api::{
    AllocRow, DriverRow, Headline, NodeDetail, NodeGap, NodePage, NodeUsage, PageLink, ResourceBreakdown,
};
use plimsoll_shared::chart::Resource;
use plimsoll_shared::domain::{
    ActivityEventKind, CoverageState, Gauge, Goal, LogLine, MaintenanceStage, SchedulingStatus, Scope, Status,
};
use plimsoll_shared::text::{self, url_encode};
use plimsoll_shared::url::{PageRoute, PlanQuery};

use super::cells::describe_allocated;
use super::coverage::MAX_PLANS_PER_PAGE;
use super::findings::maintenance::describe_drain;
use super::usage::UsageDepth;
use crate::Presenter;

const MAX_SUGGESTIONS: usize = 6;
/// A node's name is suggested only if its Jaro-Winkler similarity to the typed text, in thousandths, is above this.
const MIN_SIMILARITY: u32 = 750;

impl Presenter<'_> {
    pub fn node_page(&self, input: &str) -> NodePage {
        let named = self.cluster().nodes_named(input);
        let nodes =
            named.iter().map(|node| self.node_detail(node)).sorted_by_key(|detail| detail.cell.status).collect_vec();
        let activity = self.activity(None, |id, name| name == input || named.iter().any(|node| node.id == *id));
        let (answer, similar) = match nodes.first() {
            Some(first) => (self.node_headline(first, &nodes[1..]), Vec::new()),
            None if activity.events.iter().any(|event| event.kind == ActivityEventKind::Removed) => {
                let detail =
                    "It was purged, or garbage-collected after being down. This page updates if the node returns.";
                (
                    Headline::new(Status::Unknown, format!("{input} has left the cluster"), detail),
                    self.similar_node_names(input),
                )
            }
            None => {
                let detail = match self.is_past() {
                    true => "It was not in this region at this time.",
                    false => "It may have been purged or renamed, or belong to another region.",
                };
                (
                    Headline::new(Status::Unknown, format!("There is no node named {input}"), detail),
                    self.similar_node_names(input),
                )
            }
        };
        NodePage { answer, nodes, similar, activity }
    }

    fn node_headline(&self, NodeDetail { cell, .. }: &NodeDetail, same_name: &[NodeDetail]) -> Headline {
        let name = &cell.name;
        let system_jobs = self.analysis.system_jobs().filter(|(job, _)| self.audience.sees(&job.key));
        let covered = system_jobs.filter(|(_, coverage)| coverage.nodes(CoverageState::Covered).contains_key(&cell.id));
        let covered = covered.count();
        let system_jobs = match covered + cell.missing_jobs.len() {
            expected if expected == 0 || !cell.status.is_schedulable() => String::new(),
            expected => format!(" · {covered} of {}", text::count(expected, "system job")),
        };
        let maintenance =
            if cell.maintenance == Some(MaintenanceStage::InProgress) { " · in maintenance" } else { "" };
        let headline = format!("{name} · {}{maintenance}{system_jobs}", cell.status.into_str());
        let (status, missing) = match &cell.missing_jobs[..] {
            _ if !cell.status.is_schedulable() => (Status::Warning, String::new()),
            _ if self.audience.reads_no_jobs() => (Status::Neutral, String::new()),
            [] => (Status::Good, String::new()),
            jobs => (Status::Bad, format!("It is missing {}. ", text::list(jobs, 3))),
        };
        let load = describe_allocated(cell.memory, cell.cpu, cell.uncertain);
        let allocs = text::count(cell.allocs, "allocation");
        let mut detail = match cell.status {
            SchedulingStatus::Down => {
                "Its client has stopped sending heartbeats, so Nomad counts nothing on it as running.".to_owned()
            }
            SchedulingStatus::Disconnected => {
                format!("Its client has stopped sending heartbeats. Nomad keeps {allocs} there, in case it reconnects.")
            }
            _ => format!("{missing}With {allocs}, {load}"),
        };
        if let Some(drain) = self.cluster().nodes.get(&cell.id).and_then(|node| describe_drain(node)) {
            detail = format!("It {drain} {detail}");
        }
        let is_ambiguous = same_name.iter().any(|other| other.cell.status.is_up());
        if !same_name.is_empty() {
            let cause = match is_ambiguous {
                true => "More than one is up, so two clients may have been given the same name.",
                false => "A replaced node stays listed until Nomad garbage-collects it.",
            };
            detail +=
                &format!(" This is node {}, one of {} with this name. {cause}", cell.id.short(), same_name.len() + 1);
        }
        let status = if is_ambiguous { status.min(Status::Warning) } else { status };
        Headline::new(self.downgrade_if_incomplete(status), headline, detail)
    }

    /// The preview of the rebalance that refills a node which has returned from a drain.
    pub fn refill_query(&self, node: &Node) -> PlanQuery {
        let tolerance = refill_tolerance(self.analysis, &self.schedulable_pool(node));
        let scope = Scope { node: Some(node.name.clone()), ..Scope::default() };
        PlanQuery { tolerance: Some(tolerance.to_string()), ..PlanQuery::for_goals(&[Goal::Balance], scope) }
    }

    fn schedulable_pool(&self, node: &Node) -> Vec<&Node> {
        let nodes = self.cluster().nodes.values().map(|other| &**other);
        nodes.filter(|other| other.pool == node.pool && other.is_schedulable()).collect()
    }

    fn refill_link(&self, node: &Node) -> Option<PageLink> {
        let cluster = self.cluster();
        let is_back =
            node.is_schedulable() && node.last_drain_mark().is_some() && cluster.maintenance_stage(node).is_none();
        (is_back && !self.is_past() && needs_refill(self.analysis, node, &self.schedulable_pool(node)))
            .then(|| self.page_link("Refill it…", PageRoute::Rebalance(self.refill_query(node))))
    }

    fn similar_node_names(&self, input: &str) -> Vec<String> {
        let input: String = input.to_lowercase().chars().take(100).collect();
        let names = self.nodes_by_name().map(|node| &node.name).dedup();
        let scored = names.map(|name| ((strsim::jaro_winkler(&input, &name.to_lowercase()) * 1e3) as u32, name));
        let best = scored
            .filter(|(similarity, _)| *similarity > MIN_SIMILARITY)
            .k_smallest_by_key(MAX_SUGGESTIONS, |(similarity, name)| (Reverse(*similarity), *name));
        best.map(|(_, name)| name.clone()).collect()
    }

    fn node_detail(&self, node: &Node) -> NodeDetail {
        let load = self.analysis.load(&node.id);
        let breakdown = |dimension: Dimension, pick: fn(Resources) -> i64| ResourceBreakdown {
            name: dimension.name().to_owned(),
            unit: dimension.unit().to_owned(),
            total: pick(node.total),
            reserved: pick(node.reserved),
            gauge: Gauge { used: pick(load.allocated()), of: pick(node.allocatable()) },
        };
        let mut plans_left = MAX_PLANS_PER_PAGE;
        let gaps =
            self.analysis.gaps_on(&node.id).filter(|(job, _)| self.audience.sees(&job.key)).map(|(job, verdict)| {
                NodeGap {
                    job: job.key.clone(),
                    coverage: self.node_coverage(job, node, verdict, Some(&mut plans_left)),
                }
            });
        let allocations = self.alloc_blocks(node).map(|(alloc, block)| AllocRow {
            kind: block.job.as_ref().and_then(|key| self.job(key).ok()).map_or("", |job| job.kind.as_str()).to_owned(),
            used: self.alloc_usage(alloc),
            block,
        });
        let drivers = node.drivers.iter().filter(|(_, driver)| driver.detected).map(|(name, driver)| DriverRow {
            name: name.clone(),
            healthy: driver.healthy,
            message: driver.message.clone(),
        });
        let events = node.events.iter().rev().map(|event| LogLine { at: event.at, text: event.message.clone() });
        let measured = self.node_usage(node, UsageDepth::Allocations);
        NodeDetail {
            cell: self.cell(self.analysis, node),
            address: node.address().unwrap_or_default().to_owned(),
            version: node.version().unwrap_or_default().to_owned(),
            ui: self.ui_path(&format!("clients/{}", url_encode(node.id.as_str()))),
            budgets: vec![
                breakdown(Dimension::Memory, |amounts| amounts.memory),
                breakdown(Dimension::Cpu, |amounts| amounts.cpu),
                breakdown(Dimension::Disk, |amounts| amounts.disk),
            ],
            refill: self.refill_link(node),
            gaps: gaps.collect(),
            cli_difference: self.node_status_difference(node),
            allocations: allocations
                .sorted_by_key(|row| Reverse((used_percent(row, &measured), row.block.memory)))
                .collect(),
            measured,
            drivers: drivers.collect(),
            meta: self.audience.redaction.node(node).meta.into_iter().collect(),
            events: events.collect(),
        }
    }
}

/// The larger of an allocation's shares of the host's memory and CPU. Whole percents keep the order from flickering.
fn used_percent(row: &AllocRow, host: &NodeUsage) -> Option<i64> {
    let percent = |resource: Resource| {
        let used = resource.used_by(row.used.as_ref()?).trusted_amount()?;
        used.saturating_mul(100).checked_div(resource.measured(host).capacity)
    };
    percent(Resource::Memory).max(percent(Resource::Cpu))
}
