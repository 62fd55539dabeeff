//! Builds the heatmap's cells (one for each node) and blocks (one for each allocation).

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Cluster, JobKind, Node, Resources};
use plimsoll_shared::api::pages::PlacedAlloc;
use plimsoll_shared::api::{AllocBlock, ClusterTotals, NodeCell};
use plimsoll_shared::domain::Gauge;
use plimsoll_shared::text::{self, NaturalOrder};

use crate::Presenter;

impl<'a> Presenter<'a> {
    pub(crate) fn nodes_by_name(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.cluster().nodes.values().map(|node| &**node).sorted_by_key(|node| NaturalOrder(&node.name))
    }

    pub(crate) fn cell(&self, analysis: &Analysis, node: &Node) -> NodeCell {
        let load = analysis.load(&node.id);
        let allocatable = node.allocatable();
        let gauge = |pick: fn(Resources) -> i64| Gauge { used: pick(load.allocated()), of: pick(allocatable) };
        let gaps = analysis.gaps_on(&node.id).filter(|(job, _)| self.audience.sees(&job.key));
        let healthy = node.devices.iter().flat_map(|set| &set.instances).filter(|instance| instance.healthy).count();
        let held = || load.allocs().map(|alloc| alloc.devices.len()).sum::<usize>();
        NodeCell {
            id: node.id.clone(),
            name: node.name.clone(),
            datacenter: node.datacenter.clone(),
            pool: node.pool.clone(),
            class: node.class.clone(),
            status: analysis.cluster().scheduling_status(node),
            maintenance: analysis.cluster().maintenance_stage(node),
            cpu: gauge(|amounts| amounts.cpu),
            memory: gauge(|amounts| amounts.memory),
            disk: gauge(|amounts| amounts.disk),
            burst: load.allocs().map(|alloc| alloc.burst_memory(node)).fold(0, i64::saturating_add),
            devices: (healthy > 0).then(|| Gauge { used: held() as i64, of: healthy as i64 }),
            allocs: load.allocs().len(),
            missing_jobs: gaps.map(|(job, _)| job.key.to_string()).collect(),
            uncertain: !analysis.cluster().is_complete(),
            ..NodeCell::default()
        }
    }

    /// The allocations that hold resources on a node, grouped by job.
    pub(crate) fn alloc_blocks(&self, node: &Node) -> impl Iterator<Item = (&'a Alloc, AllocBlock)> + use<'a> {
        let held = self.analysis.load(&node.id).allocs().map(|alloc| &**alloc);
        // Hidden allocations are sorted by ID, so that their order reveals nothing about their jobs.
        let ordered = held.sorted_by_key(|alloc| match self.audience.sees(&alloc.key) {
            true => (None, Some((&alloc.key, &alloc.group, alloc.index()))),
            false => (Some(&alloc.id), None),
        });
        let (audience, cluster) = (self.audience, self.cluster());
        ordered.enumerate().map(move |(position, alloc)| match audience.sees(&alloc.key) {
            true => (alloc, block_with_move(alloc, cluster)),
            false => {
                let id = (&position.to_string()).into();
                let name = audience.visible_name(&alloc.key);
                (alloc, AllocBlock { id, name, job: None, ..alloc_block(alloc) })
            }
        })
    }

    pub(crate) fn placed_alloc(&self, alloc: &Alloc) -> PlacedAlloc {
        PlacedAlloc { block: alloc_block(alloc), node: self.cluster().node_name(&alloc.node).to_owned() }
    }

    pub(crate) fn totals(&self, cells: &[NodeCell]) -> ClusterTotals {
        let staying = || cells.iter().filter(|cell| cell.status.keeps_allocs());
        ClusterTotals {
            nodes: cells.len(),
            schedulable: cells.iter().filter(|cell| cell.status.is_schedulable()).count(),
            allocs: cells.iter().map(|cell| cell.allocs).sum(),
            cpu: staying().map(|cell| cell.cpu).sum(),
            memory: staying().map(|cell| cell.memory).sum(),
            uncertain: !self.cluster().is_complete(),
        }
    }
}

pub(crate) fn alloc_block(alloc: &Alloc) -> AllocBlock {
    AllocBlock {
        id: alloc.id.clone(),
        name: alloc.label(),
        job: Some(alloc.key.clone()),
        status: status_label(alloc).to_owned(),
        settled: alloc.status == AllocStatus::Running && alloc.desired_run && !alloc.is_restarting(),
        movable: false,
        cpu: alloc.size.cpu,
        memory: alloc.size.memory,
        disk: alloc.size.disk,
        usage: None,
    }
}

/// The block for a page that offers to move the allocation, if it is a running service's.
pub(super) fn block_with_move(alloc: &Alloc, cluster: &Cluster) -> AllocBlock {
    let block = alloc_block(alloc);
    let is_service = cluster.jobs.get(&alloc.key).is_some_and(|job| job.kind == JobKind::Service);
    AllocBlock { movable: block.settled && is_service, ..block }
}

pub(crate) fn status_label(alloc: &Alloc) -> &'static str {
    match alloc.status {
        AllocStatus::Failed => "failed",
        AllocStatus::Lost => "lost",
        AllocStatus::Complete if alloc.preempted_by.is_some() => "preempted",
        AllocStatus::Complete if alloc.desired_run => "complete",
        AllocStatus::Complete => "stopped",
        _ if !alloc.desired_run => "stopping",
        // Nomad calls an allocation running while only its sidecar is.
        AllocStatus::Running if alloc.is_restarting() => "restarting",
        AllocStatus::Running if alloc.healthy == Some(false) => "unhealthy",
        AllocStatus::Running => "running",
        AllocStatus::Pending => "pending",
        AllocStatus::Unknown => "unknown",
    }
}

/// Like [`status_label`], but it tells a canary that waits for promotion from the allocations that count.
pub(super) fn status_in_job(alloc: &Alloc) -> &'static str {
    match status_label(alloc) {
        "running" if alloc.canary => "canary",
        status => status,
    }
}

pub(crate) fn describe_allocated(memory: Gauge, cpu: Gauge, uncertain: bool) -> String {
    let share = |gauge: Gauge| gauge.share().map_or("an unknown share".to_owned(), text::percent);
    let prefix = if uncertain { "at least " } else { "" };
    format!("{prefix}{} of the memory and {} of the CPU are allocated.", share(memory), share(cpu))
}
