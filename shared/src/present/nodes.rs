//! Heatmap cells, and the page of a node.

use std::cmp::Reverse;

use itertools::Itertools;

use super::Presenter;
use super::coverage::PLANS_PER_PAGE;
use crate::analysis::Analysis;
use crate::model::{Alloc, AllocStatus, Dimension, Node, Resources};
use crate::view::{
    AllocRow, Answer, Budget, Cell, DriverRow, Gauge, LogLine, NodeDetail, NodeGap, NodePage, Placement, Tone, Totals,
};
use crate::words;

/// The share of its CPU or memory from which a node is called full.
const FULL: f64 = 0.9;

impl Presenter<'_> {
    /// By name, so that a cell keeps its place while its figures change.
    pub fn cells(&self) -> Vec<Cell> {
        let nodes = self.cluster().nodes.values().sorted_by_key(|node| &node.name);
        nodes.map(|node| self.cell(self.analysis, node)).collect()
    }

    pub(super) fn cell(&self, analysis: &Analysis, node: &Node) -> Cell {
        let (load, allocatable) = (analysis.load(&node.id), node.allocatable());
        let gaps = analysis.gaps_on(&node.id).filter(|(job, _)| self.audience.sees(&job.key));
        Cell {
            id: node.id.clone(),
            name: node.name.clone(),
            datacenter: node.datacenter.clone(),
            pool: node.pool.clone(),
            standing: analysis.cluster().standing(node),
            cpu: Gauge { used: load.used().cpu, of: allocatable.cpu },
            memory: Gauge { used: load.used().memory, of: allocatable.memory },
            allocs: load.allocs().len(),
            lacks: gaps.map(|(job, _)| job.key.to_string()).collect(),
            uncertain: !analysis.cluster().is_whole(),
        }
    }

    pub(super) fn totals(&self, cells: &[Cell]) -> Totals {
        let up = || cells.iter().filter(|cell| cell.standing.is_up());
        Totals {
            nodes: cells.len(),
            open: cells.iter().filter(|cell| cell.standing.is_open()).count(),
            allocs: cells.iter().map(|cell| cell.allocs).sum(),
            cpu: up().map(|cell| cell.cpu).sum(),
            memory: up().map(|cell| cell.memory).sum(),
            uncertain: !self.cluster().is_whole(),
        }
    }

    pub(super) fn placement(&self) -> Placement {
        let cells = self.cells();
        let totals = self.totals(&cells);
        let is_full =
            |cell: &&Cell| [cell.cpu, cell.memory].iter().any(|g| g.share().is_some_and(|share| share >= FULL));
        let full = cells.iter().filter(|cell| cell.standing.is_up()).filter(is_full).collect_vec();
        let detail = format!("In all, {}", allocated(totals.memory, totals.cpu, totals.uncertain));
        let headline = match (&full[..], cells.len()) {
            (_, 0) => "There are no client nodes".to_owned(),
            ([], _) => format!("No node is {} full", words::percent(FULL)),
            ([only], _) => format!("{} is nearly full", only.name),
            (_, all) => {
                format!("{} of {} are nearly full", words::number(full.len() as i64), words::count(all, "node"))
            }
        };
        let detail = if cells.is_empty() { "They appear here as they join.".to_owned() } else { detail };
        // Full nodes are what binpack asks for, so this is neither good news nor bad.
        Placement { answer: Answer::new(self.temper(Tone::Neutral), headline, detail), totals, cells }
    }

    pub(super) fn node_page(&self, name: &str) -> Result<NodePage, Answer> {
        let named = self.cluster().nodes.values().filter(|node| node.name == name);
        let nodes = named.map(|node| self.node_detail(node)).sorted_by_key(|node| node.cell.standing).collect_vec();
        let Some(cell) = nodes.first().map(|node| &node.cell) else {
            let detail = "It may have been purged, or belong to another region.";
            return Err(Answer::new(Tone::Unknown, format!("There is no node named {name}"), detail));
        };
        let (tone, headline) = if !cell.standing.is_open() {
            (Tone::Warning, format!("{name} is {}", cell.standing.word()))
        } else if cell.lacks.is_empty() {
            (Tone::Good, format!("{name} lacks no system job"))
        } else {
            (Tone::Bad, format!("{name} lacks {}", words::list(&cell.lacks, 3)))
        };
        let mut detail = format!(
            "With {}, {}",
            words::count(cell.allocs, "allocation"),
            allocated(cell.memory, cell.cpu, cell.uncertain)
        );
        if nodes.len() > 1 {
            detail += &format!(" {} nodes have this name; all are shown.", nodes.len());
        }
        Ok(NodePage { answer: Answer::new(self.temper(tone), headline, detail), nodes })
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
        let allocations = load.allocs().enumerate().map(|(position, alloc)| self.alloc_row(position, alloc));
        let drivers = node.drivers.iter().filter(|(_, driver)| driver.detected).map(|(name, driver)| DriverRow {
            name: name.clone(),
            healthy: driver.healthy,
            message: driver.message.clone(),
        });
        NodeDetail {
            cell: self.cell(self.analysis, node),
            class: node.class.clone(),
            budgets: vec![
                budget(Dimension::Memory, |amounts| amounts.memory),
                budget(Dimension::Cpu, |amounts| amounts.cpu),
                budget(Dimension::Disk, |amounts| amounts.disk),
            ],
            gaps: gaps.collect(),
            allocations: allocations.sorted_by_key(|row| (Reverse(row.memory), row.name.clone())).collect(),
            drivers: drivers.collect(),
            meta: self.audience.redaction.node(node).meta.into_iter().collect(),
            events: node
                .events
                .iter()
                .rev()
                .map(|event| LogLine { at: event.at, text: event.message.clone() })
                .collect(),
        }
    }

    fn alloc_row(&self, position: usize, alloc: &Alloc) -> AllocRow {
        let status = match alloc.status {
            _ if !alloc.wanted => "stopping",
            AllocStatus::Running if alloc.healthy == Some(false) => "unhealthy",
            AllocStatus::Running => "running",
            AllocStatus::Pending => "pending",
            _ => "unknown",
        };
        let (id, name, kind) = if self.audience.sees(&alloc.key) {
            let kind = self.cluster().jobs.get(&alloc.key).map_or("", |job| job.kind.word());
            (alloc.id.clone(), alloc.label(), kind)
        } else {
            ((&position.to_string()).into(), self.audience.name_of(&alloc.key), "")
        };
        AllocRow { id, name, kind: kind.into(), status: status.into(), cpu: alloc.size.cpu, memory: alloc.size.memory }
    }
}

fn allocated(memory: Gauge, cpu: Gauge, uncertain: bool) -> String {
    let share = |gauge: Gauge| gauge.share().map_or("an unknown share".to_owned(), words::percent);
    let floor = if uncertain { "at least " } else { "" };
    format!("{floor}{} of the memory and {} of the CPU are allocated.", share(memory), share(cpu))
}
