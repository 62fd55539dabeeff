//! Measured CPU and memory usage. Looking up a reading here is what makes the server poll it.

use plimsoll_cluster::model::{Alloc, AllocStatus, Dimension, Node};
use plimsoll_cluster::usage::Meter;
use plimsoll_cluster::usage::readings::{Probe, Sample};
use plimsoll_shared::api::{AllocUse, Usage, Use};
use plimsoll_shared::domain::{Feed, Gauge, Reading};

use crate::Presenter;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    Host,
    /// Also measure each allocation. That costs a request for each, so it is used only for a few nodes.
    Allocations,
}

impl Presenter<'_> {
    /// Returns a reading, and requests that it be polled. `None` until the first response arrives.
    pub(crate) fn sample(&self, probe: Probe) -> Option<Sample> {
        let why = match self.situation.feed {
            Feed::Snapshot { .. } => "a snapshot does not record it",
            Feed::Demo => "the demo has no real Nomad to read it from",
            Feed::Connecting | Feed::Away { .. } => "Nomad cannot be reached",
            Feed::Streaming | Feed::Polling { .. } => {
                let sample = self.situation.readings.get(&probe).cloned();
                self.probes.borrow_mut().insert(probe);
                return sample;
            }
        };
        Some(Sample::Failed(why.into()))
    }

    pub(crate) fn usage(&self, node: &Node, depth: Depth) -> Usage {
        let (load, host) = (self.analysis.load(&node.id), self.host_sample(node));
        let running = load.allocs().filter(|alloc| depth == Depth::Allocations && alloc.status == AllocStatus::Running);
        let samples: Vec<_> = running.map(|alloc| self.alloc_sample(alloc, host.as_ref())).collect();
        let judge = |dimension, reserved, allocatable| {
            let meter = Meter::new(node, dimension, host.as_ref());
            let readings: Vec<_> = samples.iter().map(|sample| meter.read(sample.as_ref())).collect();
            let allocations = match meter.sum(&readings) {
                // If the client does not respond, it is unknown what runs on it.
                _ if !matches!(host, Some(Sample::Used { .. })) => meter.host.clone(),
                Reading::Measured { amount } if !self.cluster().is_whole() => {
                    Reading::AtLeast { amount, why: "Some allocations may be missing from the data.".to_owned() }
                }
                sum => sum,
            };
            // With incomplete data, more may be allocated than is known, so used and allocated are not compared.
            let contrast =
                meter.contrast(Gauge { used: reserved, of: allocatable }).filter(|_| self.cluster().is_whole());
            let allocations = (depth == Depth::Allocations).then_some(allocations);
            (Use { reserved, allocations, capacity: meter.capacity, host: meter.host }, contrast)
        };
        let (memory, of_memory) = judge(Dimension::Memory, load.used().memory, node.allocatable().memory);
        let (cpu, of_cpu) = judge(Dimension::Cpu, load.used().cpu, node.allocatable().cpu);
        Usage { cpu, memory, contrasts: of_memory.into_iter().chain(of_cpu).collect() }
    }

    /// The measured usage of an allocation. `None` unless it is running.
    pub(crate) fn alloc_use(&self, alloc: &Alloc) -> Option<AllocUse> {
        let node = self.cluster().nodes.get(&alloc.node).filter(|_| alloc.status == AllocStatus::Running)?;
        if !self.audience.reads.nodes {
            let sample = self.sample(Probe::Alloc(alloc.id.clone()));
            let read = |dimension| Meter::without_node(dimension).read(sample.as_ref());
            return Some(AllocUse { cpu: read(Dimension::Cpu), memory: read(Dimension::Memory) });
        }
        let host = self.host_sample(node);
        let sample = self.alloc_sample(alloc, host.as_ref());
        let read = |dimension| Meter::new(node, dimension, host.as_ref()).read(sample.as_ref());
        Some(AllocUse { cpu: read(Dimension::Cpu), memory: read(Dimension::Memory) })
    }

    fn host_sample(&self, node: &Node) -> Option<Sample> {
        match self.cluster().standing(node) {
            standing if standing.is_up() => self.sample(Probe::Host(node.id.clone())),
            standing => Some(Sample::Failed(format!("the node is {}", standing.word()).into())),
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
