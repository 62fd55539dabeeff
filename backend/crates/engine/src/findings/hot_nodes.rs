//! Finds hosts that stay saturated, and the allocations that use the most on them.

use std::cmp::Reverse;
use std::time::Duration;

use itertools::Itertools;
use plimsoll_cluster::analysis::Analysis;
use plimsoll_cluster::model::{Alloc, AllocStatus, Dimension, Node};
use plimsoll_cluster::usage::UsageMeter;
use plimsoll_cluster::usage::readings::{Probe, Readings};
use plimsoll_shared::text::NaturalOrder;
use plimsoll_shared::time::Timestamp;

/// A host is saturated if it uses at least this share of its CPU or memory.
const SATURATED_SHARE: f64 = 0.9;
/// A host is hot if every reading for this long was saturated.
const MIN_SATURATED_TIME: Duration = Duration::from_secs(60);

/// Hosts are polled in turn, this many at a time, to find the saturated ones.
const HOSTS_PER_BATCH: usize = 64;
const BATCH_INTERVAL: Duration = Duration::from_secs(10);
/// At most this many saturated hosts stay polled, and this many of their allocations.
const MAX_WATCHED_HOSTS: usize = 16;
const MAX_WATCHED_ALLOCS: usize = 64;

pub struct SaturatedHost<'a> {
    pub node: &'a Node,
    pub dimension: Dimension,
    /// The host's latest use, and its capacity.
    pub used: i64,
    pub capacity: i64,
    /// Every reading for [`MIN_SATURATED_TIME`] was saturated.
    pub is_hot: bool,
    /// The allocations that have a reading, with their use. The one that uses the most is first.
    pub consumers: Vec<(&'a Alloc, i64)>,
}

/// The hosts whose latest reading is saturated. The hot ones come first.
pub fn saturated_hosts<'a>(analysis: &'a Analysis, readings: &Readings) -> Vec<SaturatedHost<'a>> {
    let cluster = analysis.cluster();
    let hosts =
        readings.keys().filter_map(|probe| if let Probe::Host(id) = probe { cluster.nodes.get(id) } else { None });
    let saturated = hosts.filter(|node| cluster.scheduling_status(node).is_up()).filter_map(|node| {
        let both = [Dimension::Memory, Dimension::Cpu].map(|dimension| saturation(analysis, readings, node, dimension));
        both.into_iter().flatten().min_by_key(|host| !host.is_hot)
    });
    saturated.sorted_by_key(|host| (!host.is_hot, NaturalOrder(&host.node.name))).collect()
}

fn saturation<'a>(
    analysis: &'a Analysis,
    readings: &Readings,
    node: &'a Node,
    dimension: Dimension,
) -> Option<SaturatedHost<'a>> {
    let sample = readings.get(&Probe::Host(node.id.clone()))?;
    let meter = UsageMeter::new(node, dimension, Some(sample));
    let newest_first = sample.history().iter().rev();
    let saturated = newest_first.take_while(|(_, used)| meter.share(*used) >= Some(SATURATED_SHARE));
    let (since, until) = saturated.map(|(at, _)| *at).minmax().into_option()?;
    let consumers = running_allocs(analysis, node)
        .filter_map(|alloc| Some((alloc, meter.read(readings.get(&Probe::Alloc(alloc.id.clone()))).trusted_amount()?)));
    Some(SaturatedHost {
        node,
        dimension,
        used: meter.host.trusted_amount()?,
        capacity: meter.capacity,
        is_hot: until.since(since) >= MIN_SATURATED_TIME,
        consumers: consumers.sorted_by_key(|(_, used)| Reverse(*used)).collect(),
    })
}

/// The hosts whose turn it is, and the saturated ones with their allocations, which stay polled.
pub fn host_probes_due(analysis: &Analysis, saturated: &[SaturatedHost], now: Timestamp) -> Vec<Probe> {
    let cluster = analysis.cluster();
    let batches = cluster.nodes.len().div_ceil(HOSTS_PER_BATCH).max(1);
    let batch = (now.since(Timestamp(0)).as_secs() / BATCH_INTERVAL.as_secs()) as usize % batches;
    let due = cluster.nodes.values().skip(batch * HOSTS_PER_BATCH).take(HOSTS_PER_BATCH).map(|node| &**node);
    let due = due.filter(|node| cluster.scheduling_status(node).is_up());
    let watched = saturated.iter().take(MAX_WATCHED_HOSTS).map(|host| host.node);
    let allocs = watched.clone().flat_map(|node| running_allocs(analysis, node)).take(MAX_WATCHED_ALLOCS);
    let hosts = due.chain(watched).map(|node| Probe::Host(node.id.clone()));
    hosts.chain(allocs.map(|alloc| Probe::Alloc(alloc.id.clone()))).collect()
}

fn running_allocs<'a>(analysis: &'a Analysis, node: &Node) -> impl Iterator<Item = &'a Alloc> + use<'a> {
    analysis.load(&node.id).allocs().map(|alloc| &**alloc).filter(|alloc| alloc.status == AllocStatus::Running)
}
