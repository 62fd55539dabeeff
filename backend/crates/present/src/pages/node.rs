//! The page of a node.

use std::cmp::Reverse;

use itertools::Itertools;
use plimsoll_cluster::model::{Dimension, Node, Resources};
use plimsoll_shared::api::{AllocRow, Answer, Budget, DriverRow, NodeDetail, NodeGap, NodePage};
use plimsoll_shared::domain::{Gauge, HappeningKind, LogLine, Tone};
use plimsoll_shared::text::{self, encode};

use super::cells::allocated;
use super::coverage::PLANS_PER_PAGE;
use super::usage::Depth;
use crate::Presenter;

const SUGGESTIONS: usize = 6;

impl Presenter<'_> {
    pub fn node_page(&self, typed: &str) -> NodePage {
        let named = self.cluster().nodes_named(typed);
        let nodes = named.iter().map(|node| self.node_detail(node)).sorted_by_key(|it| it.cell.standing).collect_vec();
        let activity = self.activity(None, |id, name| name == typed || named.iter().any(|node| node.id == *id));
        let (answer, similar) = match nodes.first() {
            Some(first) => (self.node_answer(first, &nodes[1..]), Vec::new()),
            None if activity.happenings.iter().any(|it| it.kind == HappeningKind::Removed) => {
                let detail =
                    "It was purged, or garbage-collected after being down. This page updates if the node returns.";
                (Answer::new(Tone::Unknown, format!("{typed} has left the cluster"), detail), self.similar_to(typed))
            }
            None => {
                let detail = "It may have been purged or renamed, or belong to another region.";
                (Answer::new(Tone::Unknown, format!("There is no node named {typed}"), detail), self.similar_to(typed))
            }
        };
        NodePage { answer, nodes, similar, activity }
    }

    fn node_answer(&self, NodeDetail { cell, .. }: &NodeDetail, namesakes: &[NodeDetail]) -> Answer {
        let name = &cell.name;
        let (tone, headline) = if !cell.standing.is_open() {
            (Tone::Warning, format!("{name} is {}", cell.standing.word()))
        } else if self.audience.reads_no_jobs() {
            (Tone::Neutral, format!("{name} is {}", cell.standing.word()))
        } else if cell.lacks.is_empty() {
            (Tone::Good, format!("{name} is ready, and no system job is missing"))
        } else {
            (Tone::Bad, format!("{name} is missing {}", text::list(&cell.lacks, 3)))
        };
        let load = allocated(cell.memory, cell.cpu, cell.uncertain);
        let mut detail = format!("With {}, {load}", text::count(cell.allocs, "allocation"));
        if !namesakes.is_empty() {
            let cause = match namesakes.iter().any(|other| other.cell.standing.is_up()) {
                true => "More than one is up, so two clients may have been given the same name.",
                false => "A replaced node stays listed until Nomad garbage-collects it.",
            };
            detail +=
                &format!(" This is node {}, one of {} with this name. {cause}", cell.id.short(), namesakes.len() + 1);
        }
        let is_ambiguous = namesakes.iter().any(|other| other.cell.standing.is_up());
        Answer::new(self.temper(if is_ambiguous { tone.min(Tone::Warning) } else { tone }), headline, detail)
    }

    fn similar_to(&self, typed: &str) -> Vec<String> {
        let typed: String = typed.to_lowercase().chars().take(100).collect();
        let names = self.nodes_by_name().map(|node| &node.name).dedup();
        let alike = names.map(|name| ((strsim::jaro_winkler(&typed, &name.to_lowercase()) * 1e3) as u32, name));
        let best = alike
            .filter(|(likeness, _)| *likeness > 750)
            .k_smallest_by_key(SUGGESTIONS, |(n, name)| (Reverse(*n), *name));
        best.map(|(_, name)| name.clone()).collect()
    }

    fn node_detail(&self, node: &Node) -> NodeDetail {
        let load = self.analysis.load(&node.id);
        let budget = |dimension: Dimension, of: fn(Resources) -> i64| Budget {
            name: dimension.name().to_owned(),
            unit: dimension.unit().to_owned(),
            total: of(node.total),
            reserved: of(node.reserved),
            gauge: Gauge { used: of(load.used()), of: of(node.allocatable()) },
        };
        let mut plans = PLANS_PER_PAGE;
        let gaps =
            self.analysis.gaps_on(&node.id).filter(|(job, _)| self.audience.sees(&job.key)).map(|(job, verdict)| {
                NodeGap { job: job.key.clone(), coverage: self.node_coverage(job, node, verdict, Some(&mut plans)) }
            });
        let allocations = self.blocks(node).map(|(alloc, block)| AllocRow {
            kind: block.job.as_ref().and_then(|key| self.job(key).ok()).map_or("", |job| job.kind.word()).to_owned(),
            used: self.alloc_use(alloc),
            block,
        });
        let drivers = node.drivers.iter().filter(|(_, driver)| driver.detected).map(|(name, driver)| DriverRow {
            name: name.clone(),
            healthy: driver.healthy,
            message: driver.message.clone(),
        });
        let events = node.events.iter().rev().map(|event| LogLine { at: event.at, text: event.message.clone() });
        NodeDetail {
            cell: self.cell(self.analysis, node),
            address: node.attributes.get("unique.network.ip-address").cloned().unwrap_or_default(),
            version: node.version().unwrap_or_default().to_owned(),
            ui: self.ui(&format!("clients/{}", encode(node.id.as_str()))),
            measured: self.usage(node, Depth::Allocations),
            budgets: vec![
                budget(Dimension::Memory, |amounts| amounts.memory),
                budget(Dimension::Cpu, |amounts| amounts.cpu),
                budget(Dimension::Disk, |amounts| amounts.disk),
            ],
            gaps: gaps.collect(),
            allocations: allocations.sorted_by_key(|row| Reverse(row.block.memory)).collect(),
            drivers: drivers.collect(),
            meta: self.audience.redaction.node(node).meta.into_iter().collect(),
            events: events.collect(),
        }
    }
}
