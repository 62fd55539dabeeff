//! Builds the heatmap's cells (one for each node) and blocks (one for each allocation).

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Node, Resources};
use plimsoll_shared::api::{Block, Cell, Totals};
use plimsoll_shared::domain::Gauge;
use plimsoll_shared::text;

use crate::Presenter;

impl<'a> Presenter<'a> {
    pub(crate) fn nodes_by_name(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster().nodes.values().map(|node| &**node).sorted_by_key(|node| &node.name)
    }

    pub(crate) fn cell(&self, analysis: &Analysis, node: &Node) -> Cell {
        let (load, allocatable) = (analysis.load(&node.id), node.allocatable());
        let gauge = |of: fn(Resources) -> i64| Gauge { used: of(load.used()), of: of(allocatable) };
        let gaps = analysis.gaps_on(&node.id).filter(|(job, _)| self.audience.sees(&job.key));
        let healthy = node.devices.iter().flat_map(|set| &set.instances).filter(|instance| instance.healthy).count();
        let held = || load.allocs().map(|alloc| alloc.devices.len()).sum::<usize>();
        Cell {
            id: node.id.clone(),
            name: node.name.clone(),
            datacenter: node.datacenter.clone(),
            pool: node.pool.clone(),
            class: node.class.clone(),
            standing: analysis.cluster().standing(node),
            cpu: gauge(|amounts| amounts.cpu),
            memory: gauge(|amounts| amounts.memory),
            disk: gauge(|amounts| amounts.disk),
            burst: load.allocs().map(|alloc| alloc.burst(node)).fold(0, i64::saturating_add),
            devices: (healthy > 0).then(|| Gauge { used: held() as i64, of: healthy as i64 }),
            allocs: load.allocs().len(),
            lacks: gaps.map(|(job, _)| job.key.to_string()).collect(),
            uncertain: !analysis.cluster().is_whole(),
            ..Cell::default()
        }
    }

    /// The allocations that hold resources on a node, grouped by job.
    pub(crate) fn blocks(&self, node: &Node) -> impl Iterator<Item = (&'a Alloc, Block)> + use<'a> {
        let held = self.analysis.load(&node.id).allocs().map(|alloc| &**alloc);
        // Hidden allocations are sorted by ID, so that their order reveals nothing about their jobs.
        let ordered = held.sorted_by_key(|alloc| match self.audience.sees(&alloc.key) {
            true => (None, Some((&alloc.key, &alloc.group, alloc.index()))),
            false => (Some(&alloc.id), None),
        });
        let audience = self.audience;
        ordered.enumerate().map(move |(position, alloc)| match audience.sees(&alloc.key) {
            true => (alloc, block(alloc)),
            false => {
                let (id, name) = ((&position.to_string()).into(), audience.name_of(&alloc.key));
                (alloc, Block { id, name, job: None, ..block(alloc) })
            }
        })
    }

    pub(crate) fn totals(&self, cells: &[Cell]) -> Totals {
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
}

pub(crate) fn block(alloc: &Alloc) -> Block {
    Block {
        id: alloc.id.clone(),
        name: alloc.label(),
        job: Some(alloc.key.clone()),
        status: status(alloc).to_owned(),
        settled: alloc.status == AllocStatus::Running && alloc.wanted,
        cpu: alloc.size.cpu,
        memory: alloc.size.memory,
        disk: alloc.size.disk,
    }
}

pub(crate) fn status(alloc: &Alloc) -> &'static str {
    match alloc.status {
        AllocStatus::Failed => "failed",
        AllocStatus::Lost => "lost",
        AllocStatus::Complete if alloc.preempted_by.is_some() => "preempted",
        AllocStatus::Complete if alloc.wanted => "complete",
        AllocStatus::Complete => "stopped",
        _ if !alloc.wanted => "stopping",
        AllocStatus::Running if alloc.healthy == Some(false) => "unhealthy",
        AllocStatus::Running => "running",
        AllocStatus::Pending => "pending",
        AllocStatus::Unknown => "unknown",
    }
}

pub(crate) fn allocated(memory: Gauge, cpu: Gauge, uncertain: bool) -> String {
    let share = |gauge: Gauge| gauge.share().map_or("an unknown share".to_owned(), text::percent);
    let floor = if uncertain { "at least " } else { "" };
    format!("{floor}{} of the memory and {} of the CPU are allocated.", share(memory), share(cpu))
}
