//! Measured CPU and memory usage. Looking up a reading here is what makes the server poll it.

use plimsoll_cluster::model::{Alloc, AllocStatus, Dimension, Node};
use plimsoll_cluster::usage::UsageMeter;
use plimsoll_cluster::usage::readings::{Probe, Sample};
use plimsoll_shared::api::{AllocUsage, NodeUsage, ResourceUsage};
use plimsoll_shared::domain::{Gauge, Reading, SyncStatus};

use crate::Presenter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum UsageDepth {
    Host,
    /// Also measure each allocation. That costs a request for each, so it is used only for a few nodes.
    Allocations,
}

impl Presenter<'_> {
    /// Returns a reading, and requests that it be polled. `None` until the first response arrives.
    pub(crate) fn sample(&self, probe: Probe) -> Option<Sample> {
        let why = match self.state.sync_status {
            SyncStatus::Snapshot { .. } => "a snapshot does not record it",
            SyncStatus::Past { .. } => "measured use is not recorded in the history",
            SyncStatus::Connecting | SyncStatus::Unreachable { .. } => "Nomad cannot be reached",
            SyncStatus::Streaming | SyncStatus::Polling { .. } | SyncStatus::Demo => {
                let sample = self.state.readings.get(&probe).cloned();
                self.probes.borrow_mut().insert(probe);
                return sample;
            }
        };
        Some(Sample::Failed(why.into()))
    }

    pub(crate) fn node_usage(&self, node: &Node, depth: UsageDepth) -> NodeUsage {
        let load = self.analysis.load(&node.id);
        let host = self.host_sample(node);
        let running =
            load.allocs().filter(|alloc| depth == UsageDepth::Allocations && alloc.status == AllocStatus::Running);
        let samples: Vec<_> = running.map(|alloc| self.alloc_sample(alloc, host.as_ref())).collect();
        let measure = |dimension, allocated, allocatable| {
            let meter = UsageMeter::new(node, dimension, host.as_ref());
            let readings: Vec<_> = samples.iter().map(|sample| meter.read(sample.as_ref())).collect();
            let allocations = match meter.sum(&readings) {
                // If the client does not respond, it is unknown what runs on it.
                _ if !matches!(host, Some(Sample::Used { .. })) => meter.host.clone(),
                Reading::Measured { amount } if !self.cluster().is_complete() => {
                    Reading::AtLeast { amount, why: "Some allocations may be missing from the data.".to_owned() }
                }
                sum => sum,
            };
            // With incomplete data, more may be allocated than is known, so used and allocated are not compared.
            let contrast =
                meter.mismatch(Gauge { used: allocated, of: allocatable }).filter(|_| self.cluster().is_complete());
            let allocations = (depth == UsageDepth::Allocations).then_some(allocations);
            (ResourceUsage { reserved: allocated, allocations, capacity: meter.capacity, host: meter.host }, contrast)
        };
        let (memory, memory_contrast) = measure(Dimension::Memory, load.allocated().memory, node.allocatable().memory);
        let (cpu, cpu_contrast) = measure(Dimension::Cpu, load.allocated().cpu, node.allocatable().cpu);
        NodeUsage { cpu, memory, contrasts: memory_contrast.into_iter().chain(cpu_contrast).collect() }
    }

    /// The measured usage of an allocation. `None` unless it is running.
    pub(crate) fn alloc_usage(&self, alloc: &Alloc) -> Option<AllocUsage> {
        let node = self.cluster().nodes.get(&alloc.node).filter(|_| alloc.status == AllocStatus::Running)?;
        if !self.audience.reads.nodes {
            let sample = self.sample(Probe::Alloc(alloc.id.clone()));
            let read = |dimension| UsageMeter::without_node(dimension).read(sample.as_ref());
            return Some(AllocUsage { cpu: read(Dimension::Cpu), memory: read(Dimension::Memory) });
        }
        let host = self.host_sample(node);
        let sample = self.alloc_sample(alloc, host.as_ref());
        let read = |dimension| UsageMeter::new(node, dimension, host.as_ref()).read(sample.as_ref());
        Some(AllocUsage { cpu: read(Dimension::Cpu), memory: read(Dimension::Memory) })
    }

    fn host_sample(&self, node: &Node) -> Option<Sample> {
        match self.cluster().scheduling_status(node) {
            status if status.is_up() => self.sample(Probe::Host(node.id.clone())),
            status => Some(Sample::Failed(format!("the node is {}", status.into_str()).into())),
        }
    }

    /// An allocation's reading. If the request for its host has failed, the allocation is not requested at all.
    fn alloc_sample(&self, alloc: &Alloc, host: Option<&Sample>) -> Option<Sample> {
        match host? {
            Sample::Failed(_) => host.cloned(),
            _ => self.sample(Probe::Alloc(alloc.id.clone())),
        }
    }
}
